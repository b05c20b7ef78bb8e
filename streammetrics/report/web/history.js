// A metric, the volume and the drift over time, of all rows or of one segment.

import { chart, colour, line, swatch } from "chart";
import { choice, h, section } from "dom";
import { figure, follows, leading, smallAmong, text } from "figures";
import * as format from "format";
import { legend } from "marks";
import { hasHistories, periodTable } from "slices";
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

const ALL = "all";

function periodsOf(model, segment) {
  return (segment === null ? model.periods : model.histories.get(segment)) ?? [];
}

/** Runs of periods that follow one another. No line crosses the gap between two runs. */
function runs(rows, defined) {
  const found = [];
  for (const row of rows.filter(defined)) {
    if (found.at(-1)?.at(-1).end > row.at - 1e-3) found.at(-1).push(row);
    else found.push([row]);
  }
  return found;
}

const middle = (row) => row && format.iso((row.at + row.end) / 2);
const spanOf = (row) => ["Period", format.span([row.at, row.end])];

function course(rows, name, valueOf, tip) {
  const points = runs(rows, (row) => format.known(valueOf(row))).flatMap((run) => [...run, null]);
  const alone = (i) => !points[i - 1] && !points[i + 1];
  return {
    x: points.map(middle),
    y: points.map((row) => row && valueOf(row)),
    ...line(name),
    mode: "lines+markers",
    marker: {
      size: points.map((_, i) => (alone(i) ? 7 : points.length > 80 ? 0 : 5)),
      opacity: 1,
      line: { width: 0 },
    },
    meta: "course",
    tip: (i) => tip(points[i]),
  };
}

/** Each period's interval, or its bounds where those reach further, over the whole period. */
function band(rows, name, figureOf) {
  const ends = (row) => {
    const { interval, wide } = figureOf(row);
    const all = [...(interval ?? []), ...(wide ?? [])];
    return all.length ? [Math.min(...all), Math.max(...all)] : null;
  };
  const outline = runs(rows, ends).flatMap((run) => {
    const side = (end) => [
      [format.iso(run[0].at), ends(run[0])[end]],
      ...run.map((row) => [middle(row), ends(row)[end]]),
      [format.iso(run.at(-1).end), ends(run.at(-1))[end]],
    ];
    return [...side(0), ...side(1).reverse(), [null, null]];
  });
  const [x, y] = [0, 1].map((axis) => outline.map((point) => point[axis]));
  return { x, y, mode: "none", fill: "toself", fillcolor: `${colour(name)}24` };
}

function solid(rows) {
  const isSmall = smallAmong(rows);
  return rows.filter((row) => !isSmall(row));
}

function rangeOf(figures) {
  const all = figures
    .flatMap(({ value, interval, wide }) => [value, ...(interval ?? []), ...(wide ?? [])])
    .filter(Number.isFinite);
  if (!all.length) return undefined;
  const [low, high] = [Math.min(...all), Math.max(...all)];
  const margin = 0.06 * (high - low) || 0.05;
  return [low - margin, high + margin];
}

function metricChart(models, segment, key, frame) {
  const figureOf = (model) => (row) => figure(model, row, key);
  const at = (i) => {
    const series = follows(models[i], key) && seriesOf(models[i]);
    return series ? `at ${format.score(chosen(series).threshold)}` : "";
  };
  const shown = models.filter((model) => shownModels().includes(model));
  const courseOf = (model) =>
    course(
      periodsOf(model, segment),
      model.colour,
      (row) => figureOf(model)(row).value,
      (row) => [
        model.name,
        spanOf(row),
        [titleOf(key), text(figureOf(model)(row))],
        ["Rows", format.count(row.count)],
        "positives" in row && ["Positives", format.count(row.positives)],
      ],
    );
  return chart(
    "metric-history",
    { title: titleOf(key), legend: legend(models, at), size: "wide" },
    () => ({
      ...frame,
      about: [frame.about, key],
      height: 250,
      y: {
        range: rangeOf(
          shown.flatMap((model) => solid(periodsOf(model, segment)).map(figureOf(model))),
        ),
      },
      traces: [
        ...shown.map((model) => band(periodsOf(model, segment), model.colour, figureOf(model))),
        ...shown.map(courseOf),
      ],
    }),
  );
}

function volumeChart(rows, whose, frame) {
  return chart("volume-history", { title: `Rows${whose}`, size: "wide" }, () => ({
    ...frame,
    height: 150,
    y: { plotly: { rangemode: "tozero", exponentformat: "SI" } },
    traces: [
      {
        type: "bar",
        x: rows.map(middle),
        y: rows.map((row) => row.count),
        width: rows.map((row) => 860 * (row.end - row.at)),
        marker: { color: colour("--faint") },
        tip: (i) => [
          "",
          spanOf(rows[i]),
          ["Rows", format.count(rows[i].count)],
          "positives" in rows[i] && ["Positives", format.count(rows[i].positives)],
        ],
      },
    ],
  }));
}

function driftChart(model, segment, whose, frame) {
  const found = segment === null ? model.drifts?.all : new Map(model.drifts?.segments).get(segment);
  if (!found) return null;
  const listed = found.periods;
  const tip = (row) => [
    model.name,
    spanOf(row),
    ["PSI", format.number(row.psi)],
    ["KS", format.number(row.ks)],
    ["p-value", format.pValue(row.p_value)],
    ["Rows", format.count(row.count)],
  ];
  const key = swatch("--bad", "large and significant", "round");
  const note = `Each period's scores against ${found.against}. Few rows give a large PSI by chance, which is not marked.`;
  return chart(
    "drift-history",
    { title: `Drift (PSI)${whose}`, legend: key, size: "wide", note },
    () => {
      const drifted = listed.filter((row) => row.drifted);
      const marks = {
        x: drifted.map(middle),
        y: drifted.map((row) => row.psi),
        mode: "markers",
        meta: "drifted",
        marker: { color: colour("--bad"), size: 8 },
        tip: (i) => tip(drifted[i]),
      };
      const top = Math.max(0.25, ...solid(listed).map((row) => row.psi ?? 0));
      return {
        ...frame,
        height: 180,
        y: { range: [-0.04 * top, 1.1 * top] },
        traces: [course(listed, model.colour, (row) => row.psi, tip), marks],
      };
    },
  );
}

const segmentsOf = (model) => (hasHistories(model) ? model.segments : []);
const chosenSegment = (model) => segmentsOf(model).find(({ key }) => key === view.segment);

export function periodSection({ newestFirst = false } = {}) {
  const model = currentModel();
  const segment = chosenSegment(model);
  const rows = periodsOf(model, segment?.key ?? null);
  const whose = [several() && model.name, segment?.name].filter(Boolean).join(", ");
  return (
    rows.length > 0 &&
    section(
      "periods",
      whose ? `Periods: ${whose}` : "Periods",
      periodTable(model, rows, newestFirst),
    )
  );
}

/** Those to choose from, and the chosen one. */
export function metricsOverTime(model) {
  const more =
    model.kind === "binary"
      ? ["f1", "accuracy", "fpr", "flagged", "prevalence"]
      : ["precision", "recall"];
  const keys = leading(model).length ? [...new Set([...leading(model), ...more])] : [];
  return { keys, key: keys.includes(view.metric) ? view.metric : keys[0] };
}

export function historySection() {
  const model = currentModel();
  if (!model.periods?.length && !model.drifts) return null;
  const [segments, segment] = [segmentsOf(model), chosenSegment(model)?.key ?? null];
  const { keys, key } = metricsOverTime(model);
  const models = data.models.filter((each) => each.periods?.length && each.kind === model.kind);
  const whose = several() ? `: ${model.name}` : "";
  // Live models may have stopped at very different times, so there the chosen one sets the axis.
  const ends = (data.feeds ? [model] : models).flatMap((each) => each.extent ?? []);
  const frame = {
    about: segment,
    left: 56,
    linked: true,
    x: { scale: "date", range: [Math.min(...ends), Math.max(...ends)].map(format.iso) },
  };
  const rows = periodsOf(model, segment);
  const longest = Math.max(...rows.map((row) => row.end - row.at));
  const joined =
    rows.some((row) => row.joined) &&
    `To keep the page small, this segment's periods are joined into spans of ${format.duration(longest)}. `;
  return section(
    "history",
    "Over time",
    h(
      "div.fields",
      null,
      key &&
        choice(
          "metric",
          "Metric",
          keys.map((each) => [each, titleOf(each)]),
          key,
          (metric) => change({ metric }),
        ),
      segments.length > 0 &&
        choice(
          "segment",
          "Segment",
          [[ALL, "All rows"], ...segments.map(({ key, name }) => [`=${key}`, name])],
          segment === null ? ALL : `=${segment}`,
          (value) => change({ segment: value === ALL ? null : value.slice(1) }),
        ),
      h(
        "p.quiet",
        null,
        joined,
        segment !== null &&
          !model.histories.has(segment) &&
          data.feeds &&
          "Its steps come with the next update. ",
        `Times are in ${format.zone}.`,
        rows.some(smallAmong(rows)) && " Periods with few rows set no axis.",
        key && model.sample && " A band is the 95% interval.",
      ),
    ),
    h(
      "div.stack",
      null,
      key && metricChart(models, segment, key, frame),
      volumeChart(rows, whose, frame),
      driftChart(model, segment, whose, frame),
    ),
  );
}
