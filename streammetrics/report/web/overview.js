// Several live models in one table, the worst first.

import { isChecked, troublesOf } from "attention";
import { h } from "dom";
import { dot, leading, shown } from "figures";
import * as format from "format";
import { latestFigure } from "latest";
import { change, currentModel, data, several, titleOf } from "state";
import { grid, nameColumn } from "table";

function rowOf(feed) {
  const model = data.models.find(({ name }) => name === feed.name);
  const findings = data.attention.filter((each) => each.model === feed.name);
  const [key] = model ? leading(model) : [];
  const quality =
    key && (model.status.latest ? latestFigure(model.status, key) : { value: model[key] });
  const word = troublesOf(feed) ? "see below" : isChecked(model) ? null : "not checked";
  const place = findings.length ? data.attention.indexOf(findings[0]) : Infinity;
  return { name: feed.name, model, key, quality, findings, word, place };
}

const worstFirst = (a, b) =>
  a.place - b.place || !a.word - !b.word || (a.quality?.value ?? 2) - (b.quality?.value ?? 2);

function status({ findings, word }, fresh) {
  const kinds = Map.groupBy(findings, ({ what, segment }) =>
    segment === null ? what : `${what} in`,
  );
  const listed = [...kinds].map(([what, [first, ...others]]) =>
    first.segment === null ? what : `${what} ${format.counted(others.length + 1, "segment")}`,
  );
  if (listed.length) return h("b.worse", null, listed.join(", "));
  return word ?? (fresh ? "well" : "was well");
}

export function overview(fresh) {
  if (!several()) return null;
  const rows = data.feeds.map(rowOf).sort(worstFirst);
  const latest = ({ model }) => model?.status.latest ?? model?.status.window;
  const choose = ({ name, model }) => model && change({ model: name });
  const name = nameColumn("Model", choose, (row) => row.model && row.model === currentModel());
  const columns = [
    { ...name, cell: (row) => [row.model && dot(row.model), name.cell(row)] },
    { title: "Status", text: true, width: 110, cell: (row) => status(row, fresh) },
    {
      title: "Latest quality",
      cell: ({ key, quality }) =>
        key ? [shown(quality), h("span.interval", null, titleOf(key))] : format.NONE,
    },
    { title: "Latest PSI", width: 60, cell: (row) => format.number(latest(row)?.drift?.psi) },
    { title: "Rows", width: 68, cell: ({ model }) => format.count(model?.count) },
    {
      title: "Window",
      cell: ({ model }) =>
        model?.span ? format.duration(model.span[1] - model.span[0]) : format.NONE,
    },
    {
      title: "Newest row",
      cell: ({ model }) =>
        model?.newest > 0 ? `${format.duration(data.now - model.newest)} ago` : format.NONE,
    },
  ];
  return h("div.card.listing", { id: "overview" }, grid(columns, rows));
}
