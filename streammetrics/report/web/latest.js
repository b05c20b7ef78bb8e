// The live page's newest steps: their figures, their scores against the reference, and segments.

import { chart, swatch } from "chart";
import { choice, h, section } from "dom";
import { covered, fixed, leading, shown } from "figures";
import * as format from "format";
import { scoreAxis } from "scales";
import { bars, shareAxis, unitOf } from "scores";
import { segmentSection } from "slices";
import { change, currentModel, data, several, titleOf, view } from "state";
import { figureColumn } from "table";

const lengthOf = ([from, to]) => format.duration(to - from).replace(/^1 /, "");

const windowOf = ([from, to]) => `Window of ${format.duration(to - from)}`;

export function latestFigure(slice, key) {
  const { metrics = {}, readouts } = slice?.latest ?? {};
  const intervals = { roc_auc: [metrics.roc_auc_score_low, metrics.roc_auc_score_high] };
  return fixed({ ...metrics, ...readouts, intervals }, key);
}

export function windowHeading(model) {
  const ended =
    model.stopped_at && `, which ended ${format.duration(data.now - model.stopped_at)} ago`;
  const whose = several() && `: ${model.name}`;
  if (model.span) return h("h2", null, windowOf(model.span), ended, whose, covered(model));
  const halved =
    model.half_life && `A row's weight halves every ${format.duration(model.half_life)}`;
  return h("h2", null, "All rows so far", whose, h("span.quiet.covered", null, halved));
}

/** A PSI that is large but not significant. */
const isChance = (drift) => drift?.psi > data.large_psi && drift.verdict !== "drifted";

function driftTile(title, drift) {
  return (
    drift && [
      title,
      { value: drift.psi },
      [
        drift.drifted && h("b.worse", null, "Drifted: "),
        isChance(drift) && "Too few rows to tell: ",
        `p ${format.pValue(drift.p_value)}, against ${drift.against}`,
      ],
    ]
  );
}

export function latestTiles() {
  const model = currentModel();
  const { latest, window, spans } = model.status;
  const [key] = leading(model);
  const span = key ? spans.rows.latest : spans.scores.latest;
  const { drift, estimate, flagged, scores } = latest ?? window;
  const of =
    String(spans.scores.latest) === String(span)
      ? ""
      : `; scores of ${format.span(spans.scores.latest ?? span)}`;
  const cut = format.known(model.threshold) ? `, at ${format.score(model.threshold)}` : "";
  const listed = [
    key &&
      latest && [
        titleOf(key),
        latestFigure(model.status, key),
        `of ${format.counted(latest.metrics.count ?? 0, "labelled row")}`,
      ],
    driftTile("Drift (PSI)", drift),
    latest &&
      format.known(flagged) && [
        "Share flagged",
        { value: flagged },
        `of ${format.counted(scores, "score")}${cut}`,
      ],
    estimate && [
      "ROC AUC expected",
      { value: estimate.roc_auc },
      "without labels, if calibration holds",
    ],
  ].filter(Boolean);
  const tile = ([title, figure, basis]) =>
    h(
      "div.card.tile",
      null,
      h("h3", null, title),
      h("div.reading", null, shown(figure, 4), h("span.basis", null, basis)),
    );
  return (
    listed.length > 0 &&
    h(
      "div",
      { id: "latest" },
      latest &&
        span &&
        h(
          "h2",
          null,
          `Latest ${lengthOf(span)}${several() ? `: ${model.name}` : ""}`,
          h("span.quiet.covered", null, format.span(span), of),
        ),
      h("div.tiles", null, listed.map(tile)),
    )
  );
}

export function distributionSection() {
  const model = currentModel();
  const { distributions: all, status } = model;
  const ofSegment = all.filter(({ segment }) => segment === view.segment);
  const entries = ofSegment.length ? ofSegment : all.filter(({ segment }) => segment === null);
  const entry = entries.find(({ name }) => name === view.column) ?? entries[0];
  if (!entry) return null;
  const spans = status.spans.scores;
  const looks = {
    reference: ["--negative", "Reference"],
    earlier: ["--negative", "Earlier in the window"],
    window: [model.colour, spans.window ? windowOf(spans.window) : "Current"],
    latest: ["--latest", spans.latest && `Latest ${lengthOf(spans.latest)}`],
  };
  const isBase = (group) => looks[group][0] === "--negative";
  const groups = Object.keys(entry.bars);
  const segment = model.segments?.find(({ key }) => key === entry.segment)?.name;
  const slice =
    status.segments.find(({ name }) => name === entry.segment) ??
    status.classes?.find(({ name }) => name === entry.name) ??
    status;
  const said = ([span, name]) => {
    const drift = slice.drift?.[span] ?? slice[span]?.drift;
    return (
      drift &&
      `${name}: PSI ${format.number(drift.psi)}, KS ${format.number(drift.ks)}, p ${format.pValue(drift.p_value)}, against ${drift.against}.`
    );
  };
  const note = [
    ["window", "Window"],
    ["latest", "Latest"],
  ]
    .map(said)
    .filter(Boolean)
    .join(" ");
  const legend = groups.map((group) => swatch(...looks[group], isBase(group) ? "area" : ""));
  const heading = groups.includes("reference") ? "Scores against the reference" : "Current scores";
  const title = entry.name || segment || "All rows";
  return section(
    "distribution",
    [heading, covered({ span: spans.window })],
    entries.length > 1 &&
      h(
        "div.fields",
        null,
        choice(
          "drifting",
          "Class, most drifted first",
          entries.map(({ name }) => [name, name]),
          entry.name,
          (column) => change({ column }),
        ),
      ),
    chart("distributions", { title, legend, note, size: "wide" }, () => ({
      about: [model.name, entry.segment, entry.name],
      height: 240,
      x: scoreAxis(unitOf(model), entry.axis),
      y: shareAxis("Share of rows"),
      traces: groups.map((group) => ({
        ...bars(entry.axis, entry.bars[group], ...looks[group]),
        fill: isBase(group) ? "tozeroy" : "none",
      })),
    })),
  );
}

export function liveSegments() {
  const model = currentModel();
  const { attention, segments, spans } = model.status;
  const slices = new Map(segments.map((slice) => [slice.name, slice]));
  const troubles = Map.groupBy(attention, ({ segment }) => segment);
  const [key] = leading(model);
  const state = {
    title: "Status",
    text: true,
    width: 105,
    value: (row) => attention.indexOf(troubles.get(row.key)?.[0]) + 1 || null,
    cell: (row) =>
      troubles
        .get(row.key)
        ?.map(({ what, since }) =>
          h(
            "div",
            null,
            h("b.worse", null, what),
            format.known(since) &&
              h("span.interval", null, `since ${format.clock(since, data.now)}`),
          ),
        ) ?? format.NONE,
  };
  const drift = (row) => (slices.get(row.key)?.latest ?? slices.get(row.key)?.window)?.drift;
  const latest = spans.scores.latest;
  const more = [
    state,
    key &&
      spans.rows.latest &&
      figureColumn(`Latest ${titleOf(key)}`, (row) => latestFigure(slices.get(row.key), key)),
    {
      title: latest ? "Latest PSI" : "PSI",
      width: 60,
      value: (row) => drift(row)?.psi,
      cell: (row) => [
        shown({ value: drift(row)?.psi }),
        isChance(drift(row)) && h("span.interval", null, "few rows"),
      ],
    },
  ];
  const span = (key && spans.rows.latest) || latest;
  const lead =
    model.span &&
    h(
      "p.quiet.lead",
      null,
      span && `“Latest” is ${format.span(span)}. `,
      `${span ? "The other figures" : "Figures"} are of ${format.span(model.span)}.`,
      model.segments?.some((row) => isChance(drift(row))) &&
        " A PSI marked “few rows” is large, but may be chance.",
    );
  return segmentSection({ more: more.filter(Boolean), lead, sort: "Status", brief: true });
}
