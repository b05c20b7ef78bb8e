// What the charts of thresholds share: legends, tooltips, marks and the axis of a rate.

import { colour } from "chart";
import { h } from "dom";
import { dot } from "figures";
import * as format from "format";
import { change, choose, chosen, several, titleOf, view } from "state";

const UNIT = [-0.015, 1.015];

export const visible = (series) => !view.hidden.has(series.model.name);

/** Each entry hides its model, in every chart. */
export function legend(models, detail = () => "") {
  const entry = (model, i) => {
    const onclick = () => {
      if (!view.hidden.delete(model.name)) view.hidden.add(model.name);
      change();
    };
    const props = {
      "aria-pressed": String(!view.hidden.has(model.name)),
      title: "Show or hide",
      onclick,
    };
    return h(
      "button.key",
      props,
      dot(model),
      h("span.name", null, model.name),
      h("span.detail", null, detail(i)),
    );
  };
  return several() ? models.map(entry) : h("span.key", null, models.length > 0 && detail(0));
}

function tipAt(series, stop, threshold = series.threshold(stop)) {
  const point = series.at(stop);
  return [
    [series.model.name, series.name].filter(Boolean).join(", "),
    ["Threshold", format.score(threshold)],
    ...["precision", "recall", "fpr"].map((key) => [titleOf(key), format.number(point[key], 4)]),
    ...["tp", "fp", "fn", "tn"].map((key) => [key.toUpperCase(), format.count(point[key])]),
  ];
}

/** A trace through points of a series, which tells and takes their thresholds. */
export const through = (series, points) => ({
  tip: (i) => tipAt(series, points[i].stop),
  pick: (i) => choose(series, series.threshold(points[i].stop)),
});

export function mark(series, x, y, name = series.model.colour) {
  const { stop, threshold } = chosen(series);
  const marker = { color: colour(name), size: 11, line: { color: colour("--card"), width: 2 } };
  const tip = () => tipAt(series, stop, threshold);
  // Where nothing is flagged there is no precision, and no threshold on the axis.
  const at = Number.isFinite(x + y) ? { x: [x], y: [y] } : { x: [], y: [] };
  return { ...at, mode: "markers", marker, meta: "mark", cliponaxis: false, tip };
}

export const rateAxis = (title, log, least) =>
  log
    ? { title: `${title} (log scale)`, scale: "log", range: [least, 1.15] }
    : { title, range: UNIT };
