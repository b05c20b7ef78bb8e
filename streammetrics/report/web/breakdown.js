// What compares the parts with one another: segments by periods, gaps, and slices.

import { chart, colour, literal } from "chart";
import { h, section } from "dom";
import { figure, fullTitle, smallAmong, text } from "figures";
import * as format from "format";
import { metricsOverTime } from "history";
import { showHistory } from "slices";
import { currentModel, data, several, titleOf } from "state";
import { figureColumn, grid } from "table";

const MOST_SEGMENTS = 60;
const ROW_HEIGHT = 16;

/** Those that need a look come first, and then those with the worst period. */
function heatmap(model, key, width) {
  const isSmall = smallAmong([...model.histories.values()].flat());
  const way = data.lower_is_better.includes(key) ? -1 : 1;
  const valueOf = (row) => {
    const value = row && !isSmall(row) ? figure(model, row, key).value : null;
    return format.known(value) ? value : null;
  };
  const named = data.looks
    .filter(({ verdict }) => verdict === "fell")
    .map(({ segment }) => segment);
  const rows = model.segments
    .map((segment) => {
      const own = model.histories.get(segment.key) ?? [];
      const periods = model.periods.map(({ at }) =>
        own.find((row) => row.at <= at && at < row.end),
      );
      const values = periods.map(valueOf);
      const worst = Math.min(...values.filter(format.known).map((value) => way * value));
      return { segment, periods, values, worst, late: Number(!named.includes(segment.key)) };
    })
    .sort((a, b) => a.late - b.late || a.worst - b.worst || 0)
    .slice(0, MOST_SEGMENTS);
  // A gap in time gets a column of its own, which stays blank.
  const edges = [...new Set(model.periods.flatMap(({ at, end }) => [at, end]))].sort(
    (a, b) => a - b,
  );
  const places = new Map(model.periods.map(({ at }, place) => [at, place]));
  const spread = (listed) => edges.slice(0, -1).map((at) => listed[places.get(at)] ?? null);
  const letters = width < 500 ? 10 : 18;
  const names = format.distinct(
    rows.map(({ segment }) => segment.name),
    letters,
  );
  const tones = [colour("--bad"), colour("--wrong"), colour("--well"), colour("--right")];
  const stops = way > 0 ? [0, 0.35, 0.75, 1] : [1, 0.65, 0.25, 0];
  const heat = {
    type: "heatmap",
    x: edges.map(format.iso),
    y: [...rows.keys()],
    z: rows.map(({ values }) => spread(values)),
    ygap: 1,
    colorscale: stops.map((at, i) => [at, tones[i]]).sort(([a], [b]) => a - b),
    colorbar: { thickness: 8, outlinewidth: 0, len: 160, lenmode: "pixels", y: 1, yanchor: "top" },
    tip: ([y, x]) => {
      const row = spread(rows[y].periods)[x];
      const facts = row && [
        ["Period", format.span([row.at, row.end])],
        [titleOf(key), text(figure(model, row, key))],
        ["Rows", format.count(row.count)],
      ];
      return [rows[y].segment.name, ...(facts ?? [["Rows", "0"]])];
    },
    pick: ([y]) => showHistory(rows[y].segment),
  };
  return {
    about: model.name,
    left: 12 + 6.5 * Math.max(...names.map((name) => name.length)),
    height: Math.max(ROW_HEIGHT * rows.length, 150) + 50,
    x: { scale: "date", range: model.extent.map(format.iso), plotly: { showgrid: false } },
    y: {
      range: [rows.length - 0.5, -0.5],
      plotly: { tickvals: [...rows.keys()], ticktext: names.map(literal), showgrid: false },
    },
    traces: [heat],
  };
}

export function gridSection() {
  const model = currentModel();
  const { key } = metricsOverTime(model);
  if (!key || model.histories.size < 2 || !(model.periods?.length > 1)) return null;
  const note = [
    model.segments.length > MOST_SEGMENTS && `It shows the ${MOST_SEGMENTS} worst segments.`,
    "Red is worse, and a blank has too few rows. Click a row to follow that segment over time.",
  ];
  const about = {
    title: fullTitle(model, key),
    size: "wide",
    note: note.filter(Boolean).join(" "),
  };
  return section(
    "grid",
    `Segments by periods${several() ? `: ${model.name}` : ""}`,
    chart("segments-by-periods", about, (width) => heatmap(model, key, width)),
  );
}

export function gapSection() {
  const model = currentModel();
  const gaps = Object.entries(model.gaps ?? {}).filter(([, gap]) => gap.largest);
  if (!gaps.length) return null;
  const names = new Map(model.segments.map(({ key, name }) => [key, name]));
  const measure = (title, key) =>
    figureColumn(title, ([, gap]) => ({ value: gap[key], interval: gap.intervals[key] }));
  const end = (title, key) => ({
    title,
    text: true,
    cell: ([, gap]) => [
      names.get(gap[key].name),
      h("span.interval", null, format.number(gap[key].value)),
    ],
  });
  const columns = [
    { title: "Metric", cell: ([key]) => fullTitle(model, key) },
    measure("Gap", "gap"),
    measure("Ratio", "ratio"),
    end("Largest", "largest"),
    end("Smallest", "smallest"),
  ];
  const note = [
    "A gap is the largest less the smallest, and a ratio is the smallest over the largest.",
    "Small segments lie apart by chance, which the 95% interval allows for.",
    model.kind === "binary" &&
      `Rates are at the threshold ${format.score(model.threshold)}, and do not follow the slider.`,
  ];
  return section(
    "gaps",
    `Gaps between segments${several() ? `: ${model.name}` : ""}`,
    h(
      "div.card.listing",
      { id: "gap-table" },
      grid(columns, gaps),
      h("p.quiet", null, note.filter(Boolean).join(" ")),
    ),
  );
}

export function sliceSection() {
  const lines = data.slices?.map((sentence) => h("li", null, sentence));
  return (
    lines &&
    section(
      "slices",
      "Slices",
      h(
        "div.card.listing",
        null,
        lines.length ? h("ol.lines", null, lines) : h("p", null, "No slice is shown to be worse."),
        h(
          "p.quiet",
          null,
          "The surest and largest come first. Verdicts allow for the number of slices tried.",
        ),
      ),
    )
  );
}
