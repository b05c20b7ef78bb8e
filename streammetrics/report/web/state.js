// The data, and what the reader has chosen. Choices go by name, so they outlive a refresh.

import { setZone } from "format";
import { Series } from "series";

export const view = {
  model: null,
  column: null,
  hidden: new Set(),
  thresholds: new Map(),
  target: { rate: "precision", text: "0.9", said: "", about: null },
  log: null,
  tables: new Map(),
  metric: null,
  segment: null,
  compared: null,
  width: 0,
  printing: false,
};

/** The choices that the page's address keeps. */
export const LINKED = ["model", "segment", "metric", "compared"];

export function linkTo(choices) {
  const made = LINKED.filter((key) => (choices[key] ?? null) !== null);
  return `#${new URLSearchParams(made.map((key) => [key, choices[key]]))}`;
}

export let data = null;
let draw = () => {};

export function onChange(listener) {
  draw = listener;
}

export function change(choices) {
  Object.assign(view, choices);
  draw();
}

export function load(shipped) {
  shipped.models.forEach((model, position) => {
    model.colour = `--model-${position % 8}`;
    model.series = model.series.map((each) => new Series(each, model));
    model.classes?.forEach((row, place) => (row.position = place));
    model.histories = new Map(model.histories);
    model.byPosition = new Map(model.series.map((each) => [each.position, each]));
  });
  setZone(shipped.models[0]?.timezone ?? "UTC");
  data = shipped;
}

export const several = () => (data.feeds ?? data.models).length > 1;
export const shownModels = () => data.models.filter((model) => !view.hidden.has(model.name));
export const titleOf = (key) => data.titles[key] ?? key;

export function currentModel() {
  const { models } = data;
  return models.find(({ name }) => name === view.model) ?? models.find((m) => m.count) ?? models[0];
}

/** A model's one series, or that of the chosen class: at first the weakest. */
export function seriesOf(model) {
  const { series, classes } = currentModel();
  if (view.column === null && classes) {
    const opening = (row) => (currentModel().matrix ? row : (row.best ?? row)).f1;
    const weakness = ({ position }) =>
      classes[position].positives ? opening(classes[position]) : 2;
    view.column = series.toSorted((a, b) => weakness(a) - weakness(b))[0]?.name ?? null;
  }
  return model.series.find(({ name }) => name === view.column) ?? model.series[0];
}

export const keyOf = (series) => JSON.stringify([series.model.name, series.name]);

/** The threshold of a series, its stop, and the counts and rates there. */
export function chosen(series) {
  const placed = series.place(view.thresholds.get(keyOf(series)));
  return { ...placed, ...series.at(placed.stop) };
}

export const isMoved = (series) => view.thresholds.has(keyOf(series));

/** Without a threshold, it goes back to the one that the page opened at. */
export function choose(series, threshold, said = "") {
  if (threshold === undefined) view.thresholds.delete(keyOf(series));
  else view.thresholds.set(keyOf(series), threshold);
  change({ model: series.model.name, target: { ...view.target, said, about: keyOf(series) } });
}
