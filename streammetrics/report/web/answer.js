// What leads a page: the verdict, the headline figures, and what to know before trusting them.

import { h } from "dom";
import {
  classCounts,
  classRate,
  dot,
  figure,
  fixed,
  follows,
  fullTitle,
  leading,
  shown,
  text,
} from "figures";
import * as format from "format";
import {
  change,
  chosen,
  currentModel,
  data,
  linkTo,
  seriesOf,
  several,
  titleOf,
  view,
} from "state";

const [FIRST_MISSES, FIRST_LOOKS] = [3, 5];

/** A difference and its interval against zero. */
function whisker({ difference, low, high, verdict }) {
  const reach = Math.max(Math.abs(low), Math.abs(high));
  if (!format.known(low) || !reach) return h("span");
  const at = (value) => `${50 + (48 * value) / reach}%`;
  const style = `--low: ${at(low)}; --at: ${at(difference)}; --high: ${at(high)}`;
  return h("span.whisker", { style, class: verdict, "aria-hidden": "true" });
}

function verdict({ sentence, of, method, lines }) {
  const line = (each) =>
    h(
      "div.difference",
      null,
      h("span.title", null, each.title),
      h(
        "span",
        null,
        h("b", null, each.text),
        " ",
        h("span.quiet", null, each.interval && `(${each.interval})`),
      ),
      whisker(each),
      h(
        "span.word",
        { class: ["better", "worse"].includes(each.verdict) && each.verdict },
        each.verdict,
      ),
    );
  return h(
    "div.card.verdict",
    null,
    h("p.sentence", null, sentence),
    lines.map(line),
    h("p.quiet", null, `Each is ${of}, with its 95% interval. ${method}`),
  );
}

/** The first few of some lines, and the others a click away. */
function firstFew(lines, most) {
  return [
    h("ul.lines", null, lines.slice(0, most)),
    lines.length > most &&
      h(
        "details",
        { open: view.printing },
        h("summary", null, `${format.count(lines.length - most)} more`),
        h("ul.lines", null, lines.slice(most)),
      ),
  ];
}

function gate(requirements) {
  const missed = requirements.filter(({ misses }) => misses.length);
  const listed = ({ misses }) =>
    firstFew(
      misses.map((miss) => h("li", null, miss)),
      FIRST_MISSES,
    );
  return h(
    "div.notice",
    { id: "requirements", class: missed.length ? "worse" : "better" },
    h(
      "p",
      null,
      h("b", null, data.gate),
      " ",
      !missed.length && requirements.map(({ test }) => test).join(", "),
    ),
    missed.map(listed),
  );
}

/** A link that makes some choices, and goes to a section. */
function link(id, choices, ...children) {
  const onclick = (event) => {
    event.preventDefault();
    change(choices);
    document.getElementById(id)?.scrollIntoView({ behavior: "smooth" });
  };
  return h("a", { href: linkTo({ ...view, ...choices }), onclick }, ...children);
}

function looks() {
  // The weakest segment has a line of its own.
  const listed = data.looks.filter(({ verdict, is_slice }) => is_slice || verdict !== "weak");
  const line = ({ text: sentence, model, segment, verdict, is_slice }) => {
    const overTime = ["fell", "undefined", "drifted"].includes(verdict);
    const id = is_slice
      ? "slices"
      : overTime
        ? "history"
        : segment === null
          ? "periods"
          : "segments";
    const choices = is_slice ? {} : { model: model || view.model, segment };
    return h("li", null, sentence, " ", link(id, choices, "Show"));
  };
  if (!listed.length) return data.calm && h("p.quiet", { id: "looks" }, data.calm);
  return h(
    "div.card",
    { id: "looks" },
    h("h3", null, "Needs a look"),
    firstFew(listed.map(line), FIRST_LOOKS),
  );
}

function exactness(model, key) {
  const ends = [model[`${key}_low`], model[`${key}_high`]];
  if (!ends.every(format.known) || fixed(model, key).wide) return null;
  const doubt = Math.max(model[key] - ends[0], ends[1] - model[key]);
  return model.exact ? "exact" : `binned, within ±${format.number(doubt * 1.05 + 1e-12)}`;
}

function basis(model, key) {
  if (!model.count) return "no rows";
  if (!follows(model, key)) return exactness(model, key);
  const series = seriesOf(model);
  const point = series && chosen(series);
  return (
    point && `${point.flagged ? "at" : "nothing is flagged at"} ${format.score(point.threshold)}`
  );
}

function tile(key, models) {
  const line = (model) =>
    h(
      "div.reading",
      null,
      several() && h("span.model", null, dot(model), model.name),
      shown(figure(model, model, key), 4),
      h("span.basis", null, basis(model, key)),
    );
  return h(
    "div.card.tile",
    { "data-key": key },
    h("h3", null, fullTitle(models[0], key)),
    models.map(line),
  );
}

function tiles() {
  // Live models may cover different times, and the heading is that of the chosen one.
  const timeOf = ({ span, half_life: halfLife }) => String([span, halfLife]);
  const models = data.models.filter(
    (each) => !data.feeds || timeOf(each) === timeOf(currentModel()),
  );
  const keys = [...new Set(models.flatMap(leading))];
  const having = (key) => models.filter((model) => leading(model).includes(key));
  return (
    keys.length > 0 &&
    h(
      "div.tiles",
      { class: several() && "several" },
      keys.map((key) => tile(key, having(key))),
    )
  );
}

/** The one that is most surely low, so that a tiny group's chance result does not lead. */
function weakestSegment(model) {
  const [key] = leading(model);
  const top = (row) => {
    const { value, interval, wide } = fixed(row, key);
    return Math.max(interval?.[1] ?? value, wide?.[1] ?? 0);
  };
  const row = least(
    model.segments?.filter((each) => format.known(each[key])),
    top,
  );
  return (
    row &&
    weakest(
      "segment",
      link("segments", {}, row.name),
      row,
      `${titleOf(key)} ${text(fixed(row, key))}`,
    )
  );
}

/** As the table has it, where each label is at its own threshold. */
function weakestClass(model) {
  const f1 = (row) => classRate(model, row, "f1").value;
  const row = least(
    model.classes?.filter((each) => each.positives && format.known(f1(each))),
    f1,
  );
  if (!row) return null;
  const at = model.matrix
    ? ""
    : ` at ${format.score(classCounts(model, row)?.threshold ?? row.threshold ?? model.threshold)}`;
  return weakest(
    nounsOf(model)[0],
    link("classes", { column: row.name }, row.name),
    row,
    `F1 ${format.number(f1(row))}${at}`,
  );
}

const least = (rows, of) => rows?.length > 1 && rows.reduce((a, b) => (of(b) < of(a) ? b : a));

function weakest(noun, name, row, figureText) {
  const size = "positives" in row ? `, from ${format.counted(row.positives, "positive")}` : "";
  const whose = several() ? ` of ${currentModel().name}` : "";
  return h("li", null, `Weakest ${noun}${whose}: `, name, `, with ${figureText}${size}.`);
}

/** How much data there is, and whether its figures are exact. */
export function facts(model) {
  const listed = [
    format.counted(model.count, model.weighted ? "weighted row" : "row"),
    format.known(model.prevalence) && `${format.percent(model.prevalence)} positive`,
    model.classes && format.counted(model.classes.length, ...nounsOf(model)),
    model.segments && format.counted(model.segments.length, "segment"),
    model.span && format.span(model.span),
  ];
  const exact = data.models.every((each) => each.exact || !each.series.length);
  return h(
    "p.facts",
    null,
    several() && new Set(data.models.map(({ count }) => count)).size > 1 && `${model.name}: `,
    listed.filter(Boolean).map((fact, i) => [i > 0 && " · ", h("span.fact", null, fact)]),
    " ",
    h(
      "span.badge",
      { id: "exactness", class: exact && "better" },
      exact ? "Exact" : "Binned, with bounds",
    ),
  );
}

export const nounsOf = ({ kind }) =>
  kind === "multilabel" ? ["label", "labels"] : ["class", "classes"];

function weighting({ weighted, why_no_sample: why, count }) {
  const listed = [
    weighted && "Positives and the counts at a threshold are sums of weights.",
    why && `A model's figures get intervals only from a sample of rows, and ${why}.`,
  ].filter(Boolean);
  return count > 0 && listed.length > 0 && h("p.quiet", { id: "weighting" }, listed.join(" "));
}

export function answer({ weakest: pointsOut = true } = {}) {
  const model = currentModel();
  const lows = [weakestSegment(model), weakestClass(model)];
  return h(
    "div",
    { id: "answer" },
    data.requirements.length > 0 && gate(data.requirements),
    data.verdicts.map(verdict),
    looks(),
    tiles(),
    weighting(model),
    pointsOut && lows.some(Boolean) && h("ul.weakest", null, lows),
    data.notes.map((note) => h("p.notice", null, note)),
  );
}
