// The tables of segments and of periods. Their rates follow the threshold.

import { choice, h, section } from "dom";
import { figure, fixed, following, fullTitle, leading, smallAmong } from "figures";
import * as format from "format";
import {
  change,
  chosen,
  currentModel,
  data,
  seriesOf,
  several,
  shownModels,
  titleOf,
  view,
} from "state";
import { countColumn, figureColumn, nameColumn, table } from "table";

/** The leading figure of each other model, for the row of the same name. */
function rivals(model, list) {
  const [key] = leading(model);
  return shownModels()
    .filter((other) => key && other !== model && other[list])
    .map((other) => {
      const rows = new Map(other[list].map((row) => [row.key ?? row.at, row]));
      const figureOf = (row) => fixed(rows.get(row.key ?? row.at) ?? {}, key);
      return figureColumn(`${titleOf(key)}: ${other.name}`, figureOf);
    });
}

const comparedMetrics = () => [...new Set(data.differences.map(({ metric }) => metric))];
const comparedMetric = () =>
  comparedMetrics().find((key) => key === view.compared) ?? comparedMetrics()[0];

/** Each later model less the first. They sort by their best case, so the surely worst lead. */
function differences(list) {
  const compared = data.differences.filter(
    (each) => each.metric === comparedMetric() && each[list],
  );
  return compared.map(({ model, baseline, metric, higher_is_better: up, [list]: listed }) => {
    const rows = new Map(listed.map((row) => [row.name ?? row.start, row]));
    const own = (row) => rows.get(row.key ?? row.start) ?? {};
    const bestCase = ({ low, high }) => (up === false && format.known(low) ? -low : high);
    const cell = ({ difference, low, high, verdict }) => [
      h("span.value", null, format.signed(difference)),
      format.known(low) &&
        h("span.interval", null, `${format.signed(low)} to ${format.signed(high)}`),
      h(
        "span.word",
        { class: ["better", "worse"].includes(verdict) && verdict },
        format.known(low) ? verdict : "too few rows",
      ),
    ];
    return {
      id: `difference ${model}`,
      title: `${model} − ${baseline}: ${titleOf(metric)}`,
      width: 130,
      worst: listed.reduce((least, row) => Math.min(least, bestCase(row) ?? least), Infinity),
      value: (row) => bestCase(own(row)),
      cell: (row) => cell(own(row)),
    };
  });
}

function columnsOf(model, list, brief) {
  const [series, compared] = [seriesOf(model), differences(list)];
  const short = brief || compared.length > 0;
  const keys = leading(model).filter((key) => !short || key !== "average_precision");
  const [first, ...rest] = keys.map((key) => ({
    ...figureColumn(fullTitle(model, key), (row) => figure(model, row, key)),
    id: titleOf(key),
  }));
  const atThreshold = (key, of = "") => ({
    ...figureColumn(titleOf(key) + of, (row) => following(series, row, key)),
    id: `following ${key}`,
  });
  const sliced = series?.slices?.length > 0;
  const ofClass = () => `: ${series.name}, at ${format.score(chosen(series).threshold)}`;
  const labelled = {
    title: "Labelled",
    width: 68,
    value: (row) => row.labelled,
    cell: (row) => format.percent(row.labelled),
  };
  return [
    countColumn("Rows", "count"),
    model.kind === "binary" && countColumn("Positives", "positives"),
    list === "periods" &&
      model.periods.some((row) => format.known(row.labelled) && row.labelled < 1) &&
      labelled,
    ...compared,
    first,
    ...(brief ? [] : rivals(model, list)),
    ...rest,
    ...(sliced && model.classes
      ? ["precision", "recall"].map((key) => atThreshold(key, ofClass()))
      : []),
    sliced && !brief && !model.classes && !keys.includes("fpr") && atThreshold("fpr"),
  ].filter(Boolean);
}

function note(model, rows) {
  const series = seriesOf(model);
  const wide = rows.some((row) => leading(model).some((key) => fixed(row, key).wide));
  const subject = model.classes ? `Precision and recall of ${series?.name}` : "Rates";
  return [
    series?.slices?.length &&
      `${subject} are at the threshold ${format.score(chosen(series).threshold)}.`,
    model.sample && "Under a figure is its 95% interval.",
    wide &&
      "Where bounds are given, many scores share a bin, and the true value may be anywhere within them.",
    rows.some((row) => row.rough) && "A rate with ≈ comes from coarser bins than the threshold's.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** A live page asks for a segment's steps once it is chosen. */
export const hasHistories = (model) =>
  model.histories.size > 0 || Boolean(data.feeds && model.segments && model.periods);

export function showHistory({ key }) {
  change({ segment: key });
  document.getElementById("history")?.scrollIntoView({ behavior: "smooth" });
}

/** `more` are columns to add, for which `brief` makes room. `lead` goes above the table. */
export function segmentSection({ more = [], lead, sort, brief } = {}) {
  const model = currentModel();
  if (!model.segments?.length) return null;
  const name = nameColumn(
    "Segment",
    hasHistories(model) && showHistory,
    (row) => row.key === view.segment,
  );
  const columns = [name, ...more, ...columnsOf(model, "segments", brief)];
  const rows = model.segments;
  const [worst] = differences("segments").sort((a, b) => a.worst - b.worst);
  const metrics = comparedMetrics().map((key) => [key, titleOf(key)]);
  return section(
    "segments",
    `Segments${several() ? `: ${model.name}` : ""}`,
    lead,
    worst &&
      h(
        "div.fields",
        null,
        choice("compared", "Difference in", metrics, comparedMetric(), (compared) =>
          change({ compared }),
        ),
        h("p.quiet", null, "The surely worst come first. Differences do not follow the slider."),
      ),
    table("segment-table", {
      columns,
      rows,
      nouns: ["segment", "segments"],
      note: note(model, rows),
      sort: sort ?? worst?.id ?? titleOf(leading(model)[0]),
      last: sort || worst ? null : smallAmong(rows),
    }),
  );
}

export function periodTable(model, periods, newestFirst) {
  const nameOf = ({ at, end, joined }) =>
    joined ? format.span([at, end]) : format.moment(at, model.step ?? 86400);
  const rows = periods.map((row) => ({ ...row, name: nameOf(row) }));
  const start = { ...nameColumn(`Start (${format.zone})`), value: (row) => row.at };
  const own = columnsOf(model, periods === model.periods ? "periods" : null);
  return table("period-table", {
    columns: [start, ...own],
    rows,
    nouns: ["period", "periods"],
    note: note(model, rows),
    sort: start.title,
    way: newestFirst ? -1 : 1,
  });
}
