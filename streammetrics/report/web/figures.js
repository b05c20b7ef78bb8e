// A figure of a model, segment, period or class: its value, interval and bounds.

import { h } from "dom";
import * as format from "format";
import { formula, rates, shareInterval } from "rates";
import { chosen, data, seriesOf, titleOf } from "state";

const FEW_ROWS = 100;

/** As it was found, whatever the page's threshold. */
export function fixed(row, key) {
  const ends = [row[`${key}_low`], row[`${key}_high`]];
  const interval = row.intervals?.[key];
  return {
    value: row[key],
    interval: interval?.every(format.known) ? interval : null,
    wide: ends[1] - ends[0] > data.wide ? ends : null,
  };
}

/** Where it is the rate that was found for its `row`, it keeps the interval that was found. */
export function rate(model, counts, key, row = model.classes ? {} : model) {
  const value = counts ? formula(key)(counts) : NaN;
  const found = Math.abs(value - row[key]) < 1e-12 && fixed(row, key).interval;
  // Sorting a table, or drawing many periods, needs the values alone.
  return {
    value,
    get interval() {
      return found || (counts && model.sample ? shareInterval(key, counts) : null);
    },
  };
}

/** A label's counts are at its own threshold; a class's go by each row's top score. */
export function classCounts(model, row) {
  if (model.matrix) return rates(row);
  const series = model.byPosition.get(row.position);
  return series && chosen(series);
}

export function classRate(model, row, key) {
  const counts = classCounts(model, row);
  return counts ? rate(model, counts, key) : fixed(row, key);
}

/** A test for the rows that are so much smaller than the others that they are mostly noise. */
export function smallAmong(rows) {
  const counts = rows.map((row) => row.count).sort((a, b) => a - b);
  const least = Math.min(FEW_ROWS, counts[counts.length >> 1] / 3);
  return (row) => row.count < least;
}

/** A rate of a segment or period at the threshold of a series. */
export function following(series, row, key) {
  const counts = series.sliceAt(row.slice, chosen(series).stop);
  return Object.assign(rate(series.model, counts, key, row), { rough: row.rough });
}

export const follows = (model, key) => model.kind === "binary" && Boolean(formula(key));

/** Of the model itself, or of one of its segments or periods. */
export function figure(model, row, key) {
  const series = follows(model, key) && seriesOf(model);
  if (!series) return fixed(row, key);
  return row === model ? rate(model, chosen(series), key) : following(series, row, key);
}

export function text({ value, interval, wide, rough }) {
  const shown = `${rough ? "≈ " : ""}${format.number(value)}`;
  const more = [interval && format.range(interval), wide && `bounds ${format.bounds(wide)}`];
  return more.some(Boolean) ? `${shown} (${more.filter(Boolean).join("; ")})` : shown;
}

export function shown({ value, interval, wide, rough }, digits) {
  return [
    h("span.value", null, rough && "≈ ", format.number(value, digits)),
    interval && h("span.interval", null, format.range(interval, digits)),
    wide && h("span.bounds", null, `bounds ${format.bounds(wide)}`),
  ];
}

/** The read-outs that lead a model's figures. */
export function leading(model) {
  const usual =
    {
      binary: ["roc_auc", "average_precision", "precision", "recall"],
      multiclass: ["accuracy", "f1", "roc_auc", "average_precision"],
      multilabel: ["roc_auc", "average_precision", "f1", "accuracy"],
    }[model.kind] ?? [];
  const keys = [...new Set([...usual, ...(model.metrics ?? [])])];
  return keys.filter((key) => key in model || follows(model, key));
}

/** A read-out's title, which for labels says how they are averaged and where they are read. */
export function fullTitle(model, key) {
  const cut = model.kind === "multilabel" && Boolean(formula(key));
  // The accuracy of labels is the mean of each one's, not the share of rows with all of them right.
  const averaged = cut || (model.classes && ["f1", "roc_auc", "average_precision"].includes(key));
  const at = format.known(model.threshold)
    ? format.score(model.threshold)
    : "each label's threshold";
  return `${titleOf(key)}${averaged ? ", macro" : ""}${cut ? `, at ${at}` : ""}`;
}

/** On the live page, the time that a model's figures cover. */
export const covered = ({ span }) =>
  data.feeds && span && h("span.quiet.covered", null, format.span(span));

export const dot = (model) => h("span.dot", { style: `--colour: var(${model.colour})` });
