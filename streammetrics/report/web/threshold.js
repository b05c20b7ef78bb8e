// The panel in which a reader picks a model, a class and a threshold.

import { nounsOf } from "answer";
import { choice, h } from "dom";
import { covered, dot, rate, shown } from "figures";
import * as format from "format";
import { search } from "series";
import {
  change,
  choose,
  chosen,
  currentModel,
  data,
  isMoved,
  keyOf,
  seriesOf,
  several,
  titleOf,
  view,
} from "state";

// What each target keeps within its limit, and what it then makes as large as it can.
const TARGETS = {
  precision: { text: "Precision ≥", gain: "recall", meets: (p, limit) => p.precision >= limit },
  recall: { text: "Recall ≥", gain: "precision", meets: (p, limit) => p.recall >= limit },
  fpr: { text: "FPR ≤", gain: "recall", meets: (p, limit) => p.fpr <= limit },
  flagged: { text: "Flagged ≤", gain: "recall", meets: (p, limit) => p.flagged <= limit },
  f1: { text: "Best F1", gain: "f1", meets: () => true },
};

function parsed(text) {
  const plain = text
    .trim()
    .replace("−", "-")
    .replace(/inf(inity)?$/i, "Infinity");
  if (!plain.replace("%", "")) return NaN;
  return plain.endsWith("%") ? Number(`${plain.slice(0, -1)}e-2`) : Number(plain);
}

const say = (series, said) => change({ target: { ...view.target, said, about: keyOf(series) } });

function aim(series) {
  const { rate: key, text } = view.target;
  const [{ gain, meets, text: title }, limit] = [TARGETS[key], parsed(text)];
  if (key !== "f1" && !(limit >= 0 && limit <= 1))
    return say(series, "Give a target from 0 to 1, such as 0.9.");
  const stop = series.best(
    (point) => point[gain],
    (point) => meets(point, limit),
  );
  if (stop === null) return say(series, `No threshold meets “${title} ${text}”.`);
  const limited = key === "f1" ? "" : ` with ${title} ${text}`;
  choose(
    series,
    series.threshold(stop),
    `This has the best ${titleOf(gain).toLowerCase()}${limited}.`,
  );
}

function remark(series, { wanted, threshold }) {
  const { model, position } = series;
  if (view.target.said && view.target.about === keyOf(series)) return view.target.said;
  if (wanted !== threshold) {
    return `Exact counts are not held at ${format.score(wanted)}, so this is a threshold next to it.`;
  }
  if (isMoved(series)) return "";
  if (!model.search)
    return model.target?.met ? `This is the threshold for ${model.target.of}.` : "";
  const { metric, min_precision: precision, min_recall: recall } = model.search;
  const limits = [
    precision !== null && `precision ≥ ${precision}`,
    recall !== null && `recall ≥ ${recall}`,
  ];
  const goal = limits.some(Boolean) ? ` with ${limits.filter(Boolean).join(" and ")}` : "";
  const { best } = model.classes?.[position] ?? model;
  return best ? `This has the best ${metric}${goal}.` : `No threshold qualifies${goal}.`;
}

function controls(series, point) {
  const { notches, model } = series;
  const facing = (notch) => (model.sign > 0 ? notch : notches.length - 1 - notch);
  const notch = Math.min(
    search(notches.length, (i) => notches[i] >= point.stop),
    notches.length - 1,
  );
  const typed = ({ target }) => {
    const wanted = parsed(target.value);
    if (Number.isNaN(wanted)) say(series, `“${target.value}” is not a number.`);
    else choose(series, wanted);
    target.value = format.score(chosen(series).threshold);
  };
  const aimed = (event) => {
    event.preventDefault();
    aim(series);
  };
  const retarget =
    (key) =>
    ({ target }) =>
      change({ target: { ...view.target, [key]: target.value } });
  const options = Object.entries(TARGETS).map(([value, { text }]) => h("option", { value }, text));
  return [
    h(
      "label.field",
      null,
      h(
        "span",
        { id: "rule" },
        `Flag a row when its ${model.unit} is ${model.sign > 0 ? "at least" : "at most"}`,
      ),
      h("input", {
        id: "threshold",
        value: format.score(point.threshold),
        autocomplete: "off",
        onchange: typed,
      }),
    ),
    h("input", {
      id: "slider",
      type: "range",
      min: 0,
      max: notches.length - 1,
      value: facing(notch),
      "aria-label": "Threshold",
      "aria-valuetext": format.score(point.threshold),
      oninput: ({ target }) =>
        choose(series, series.threshold(notches[facing(Number(target.value))])),
    }),
    h(
      "form.target",
      { onsubmit: aimed },
      h(
        "select",
        {
          id: "target-rate",
          "aria-label": "Target",
          value: view.target.rate,
          onchange: retarget("rate"),
        },
        options,
      ),
      h("input", {
        id: "target",
        "aria-label": "Target value",
        value: view.target.text,
        autocomplete: "off",
        disabled: view.target.rate === "f1",
        oninput: retarget("text"),
      }),
      h("button", { id: "aim" }, "Find"),
    ),
    h(
      "p.quiet.remark",
      null,
      h("span", { id: "remark", role: "status" }, remark(series, point)),
      " ",
      isMoved(series) && h("button.link", { id: "reset", onclick: () => choose(series) }, "Reset"),
    ),
  ];
}

function outcome(model, point) {
  const cell = (id) => h("td", { id, title: id.toUpperCase() }, format.count(point[id]));
  const heading = (scope, text) => h("th", { scope }, text);
  const rated = (key) =>
    h(
      "tr",
      { id: `rate-${key}` },
      heading("row", titleOf(key)),
      h("td", null, shown(rate(model, point, key), 4)),
    );
  return [
    h(
      "table.confusion",
      { "aria-label": "Confusion matrix" },
      h(
        "thead",
        null,
        h("tr", null, h("td"), heading("col", "Flagged"), heading("col", "Not flagged")),
      ),
      h(
        "tbody",
        null,
        h("tr", null, heading("row", "Positive"), cell("tp"), cell("fn")),
        h("tr", null, heading("row", "Negative"), cell("fp"), cell("tn")),
      ),
    ),
    h(
      "table.rates",
      null,
      h("tbody", null, ["precision", "recall", "fpr", "f1", "accuracy", "flagged"].map(rated)),
    ),
  ];
}

function caveats({ model, size, cells }) {
  const listed = [
    model.softmax && "The scores are logits; this threshold is a probability, after softmax.",
    model.kind === "multiclass" &&
      "It sets one class against the rest. The class table goes by each row's top score.",
    size < cells &&
      `The page holds ${format.count(size)} of ${format.count(cells)} thresholds, each with exact counts.`,
  ];
  return h("p.quiet", { id: "caveats" }, listed.filter(Boolean).join(" "));
}

export function panel() {
  const model = currentModel();
  const series = seriesOf(model);
  const point = series?.lower && chosen(series);
  const tab = (each) =>
    h(
      "button.tab",
      {
        "aria-pressed": String(each === model),
        onclick: () => change({ model: each.name }),
      },
      dot(each),
      each.name,
    );
  const names = model.series.map(({ name }) => [name, name]);
  if (!point && !several() && names.length < 2) return null;
  return h(
    "aside.card",
    { id: "panel" },
    h(
      "div.choosing",
      null,
      h("h2", null, point ? "Threshold" : "Show", covered(model)),
      several() && h("div.tabs", { role: "group", "aria-label": "Model" }, data.models.map(tab)),
      (model.classes || names.length > 1) &&
        series &&
        choice("column", `One ${nounsOf(model)[0]}`, names, series.name, (column) =>
          change({ column }),
        ),
      !model.count && h("p.quiet", null, "This model has no rows."),
      point && controls(series, point),
    ),
    point && h("div", null, outcome(model, point), caveats(series)),
  );
}
