// Classes or labels: the weakest first, and what each is confused with.

import { nounsOf } from "answer";
import { chart, colour, literal } from "chart";
import { h, section } from "dom";
import { classCounts, classRate, covered, fixed } from "figures";
import * as format from "format";
import { change, currentModel, seriesOf, several, titleOf, view } from "state";
import { countColumn, figureColumn, nameColumn, table } from "table";

const LEGIBLE_CELL = 24;
const compact = new Intl.NumberFormat("en-US", { notation: "compact" });

function mistakes(model, title, pairs, whole) {
  const item = ([other, count]) =>
    h(
      "li",
      { style: `--share: ${(100 * count) / whole}%` },
      h(
        "button.link",
        { onclick: () => change({ column: model.classes[other].name }) },
        model.classes[other].name,
      ),
      h("span", null, `${format.count(count)} (${format.percent(count / whole)})`),
    );
  return h(
    "div",
    null,
    h("h4", null, title),
    pairs.length ? h("ol", null, pairs.map(item)) : h("p.quiet", null, "No other class."),
  );
}

function detail(model, row) {
  const { name, tp, fp, fn } = row;
  return h(
    "div.card",
    { id: "mistakes" },
    h("h3", null, `Commonest mistakes: ${name}`),
    h(
      "p.quiet",
      null,
      `${format.count(tp)} of its ${format.counted(tp + fn, "row")} were found, among ${format.count(tp + fp)} predicted as it.`,
    ),
    h(
      "div.mistakes",
      null,
      mistakes(model, "Its rows were taken for", row.taken_for, tp + fn),
      mistakes(model, "Taken for it were rows of", row.taken_from, tp + fp),
    ),
  );
}

function matrix(model) {
  const { classes, counts } = model.matrix;
  const names = classes.map((position) => model.classes[position].name);
  const others = model.classes.length - names.length;
  const across = others ? [...names, `${format.count(others)} others`] : names;
  const totals = counts.map((row) => row.reduce((a, b) => a + b, 0));
  const shares = counts.map((row, i) => row.map((count) => count / (totals[i] || 1)));
  const note = [
    others &&
      `It shows ${names.length} of ${format.count(model.classes.length)} classes: those in the commonest mistakes. The last column adds up the others.`,
    "Blue is right and orange is wrong; a stronger colour is a larger share of the true class.",
  ]
    .filter(Boolean)
    .join(" ");
  return chart("matrix", { title: "Confusion matrix", size: "wide", note }, (width) => {
    const letters = width < 500 ? 10 : 18;
    const left = 36 + 6.5 * Math.min(letters, Math.max(...names.map((name) => name.length)));
    const cell = (width - left) / across.length;
    const axis = (title, texts, more) => ({
      title,
      plotly: {
        tickvals: [...texts.keys()],
        ticktext: format.distinct(texts, letters).map(literal),
        showgrid: false,
        showline: false,
        ...more,
      },
    });
    const cells = counts
      .flatMap((row, y) => row.map((count, x) => ({ x, y, count })))
      .filter(({ count }) => count);
    // The square root keeps a small share of mistakes visible.
    const shade = (share, x, y) => (x === y ? share : -Math.sqrt(share));
    const heat = {
      type: "heatmap",
      x: [...across.keys()],
      y: [...names.keys()],
      xgap: 1,
      ygap: 1,
      showscale: false,
      z: shares.map((row, y) => row.map((share, x) => shade(share, x, y))),
      zmin: -1,
      zmax: 1,
      colorscale: [
        [0, colour("--wrong")],
        [0.5, colour("--well")],
        [1, colour("--right")],
      ],
      tip: ([y, x]) => [
        "",
        ["True", names[y]],
        ["Predicted", across[x]],
        ["Rows", `${format.count(counts[y][x])} (${format.percent(shares[y][x])} of the class)`],
      ],
      pick: ([y]) => change({ column: names[y] }),
    };
    const numbers = {
      mode: "text",
      x: cells.map(({ x }) => x),
      y: cells.map(({ y }) => y),
      text: cells.map(({ count }) => (cell > 70 ? format.count(count) : compact.format(count))),
      textfont: { color: colour("--ink"), size: cell > 34 ? 11.5 : 9.5 },
    };
    const slanted = across.some((name) => Math.min(name.length, letters) * 7 > cell);
    return {
      about: model.name,
      left,
      height:
        names.length * Math.min(Math.max(cell, 15), names.length > 8 ? 28 : 44) +
        (slanted ? left + 10 : 60),
      x: {
        ...axis("Predicted", across, { tickangle: slanted ? -90 : 0 }),
        range: [-0.5, across.length - 0.5],
      },
      y: { ...axis("True", names), range: [names.length - 0.5, -0.5] },
      traces: cell >= LEGIBLE_CELL ? [heat, numbers] : [heat],
    };
  });
}

function showClass({ name }) {
  change({ column: name });
  document.getElementById("mistakes")?.scrollIntoView({ block: "nearest", behavior: "instant" });
}

function columnsOf(model, isCurrent) {
  const counts = (row) => classCounts(model, row);
  const rated = (key) => figureColumn(titleOf(key), (row) => classRate(model, row, key));
  const partner = ({ taken_for: [pair], positives }) =>
    pair && [model.classes[pair[0]].name, pair[1] / positives];
  const last = model.matrix
    ? {
        title: "Most often taken for",
        text: true,
        value: (row) => partner(row)?.[1],
        cell: (row) =>
          partner(row) && [
            partner(row)[0],
            " ",
            h("span.interval", null, `${format.percent(partner(row)[1])} of its rows`),
          ],
      }
    : {
        title: "Threshold",
        text: true,
        value: (row) => counts(row)?.threshold ?? model.threshold,
        cell: (row) => format.score(counts(row)?.threshold ?? model.threshold),
      };
  return [
    nameColumn(model.matrix ? "Class" : "Label", showClass, isCurrent),
    countColumn("Positives", "positives"),
    ...["f1", "precision", "recall"].map(rated),
    ...["roc_auc", "average_precision"]
      .filter((key) => key in model)
      .map((key) => figureColumn(titleOf(key), (row) => fixed(row, key))),
    last,
  ];
}

export function classSection() {
  const model = currentModel();
  if (!model.classes || !model.count) return null;
  const rows = model.classes;
  const drawn = seriesOf(model);
  const weakest = () =>
    rows.filter((row) => row.positives).toSorted((a, b) => a.f1 - b.f1)[0] ?? rows[0];
  const current = rows.find(({ name }) => name === view.column) ?? weakest();
  const nouns = nounsOf(model);
  const note =
    drawn &&
    model.series.length < rows.length &&
    `Curves are held for the ${format.count(model.series.length)} weakest ${nouns[1]}.`;
  const title = `${model.matrix ? "Classes" : "Labels"}${several() ? `: ${model.name}` : ""}`;
  return section(
    "classes",
    [title, covered(model)],
    table("class-table", {
      columns: columnsOf(model, (row) => row === current),
      rows,
      nouns,
      sort: "F1",
      last: (row) => !row.positives,
      note,
    }),
    model.matrix && detail(model, current),
    model.matrix && matrix(model),
  );
}
