// The rates that follow from four counts, as the library defines them.

const ENOUGH_FOR_JEFFREYS = 40;

export function rates({ tp, fp, fn, tn }) {
  const all = tp + fp + fn + tn;
  return {
    tp,
    fp,
    fn,
    tn,
    precision: tp / (tp + fp),
    recall: tp / (tp + fn),
    fpr: fp / (fp + tn),
    fnr: fn / (tp + fn),
    f1: (2 * tp) / (2 * tp + fp + fn),
    accuracy: (tp + tn) / all,
    flagged: (tp + fp) / all,
  };
}

// As `of_share` in readouts/intervals.py: the density of the log odds is summed over these.
const DEVIATIONS = Array.from({ length: 801 }, (_, i) => Math.sinh(i / 100 - 4));

function betaQuantile(a, b, share) {
  if (a > b) return 1 - betaQuantile(b, a, 1 - share);
  const shifts = DEVIATIONS.map((each) => each * Math.min(Math.sqrt(1 / a + 1 / b), 25));
  const density = shifts.map((x) =>
    Math.exp(a * x - (a + b) * Math.log1p((a / (a + b)) * Math.expm1(x))),
  );
  let sum = 0;
  const mass = shifts.map(
    (x, i) => (sum += i && (density[i] + density[i - 1]) * (x - shifts[i - 1])),
  );
  const at = mass.findIndex((each) => each >= share * sum);
  const way = (share * sum - mass[at - 1]) / (mass[at] - mass[at - 1]);
  const odds = (a / b) * Math.exp(shifts[at - 1] + way * (shifts[at] - shifts[at - 1]));
  return odds / (1 + odds);
}

/** The library's 95% interval for a share of rows, at a threshold that the reader has moved. */
export function shareInterval(name, { tp, fp, fn, tn }) {
  if (name === "f1") {
    // F1 rises with the share of hits among the rows that are flagged or positive.
    const ends = shareInterval("precision", { tp, fp: fp + fn });
    return ends && ends.map((share) => (2 * share) / (1 + share));
  }
  const [hits, misses] = {
    precision: [tp, fp],
    recall: [tp, fn],
    fpr: [fp, tn],
    accuracy: [tp + tn, fp + fn],
    flagged: [tp + fp, fn + tn],
  }[name] ?? [0, 0];
  if (!(hits + misses)) return null;
  const less = Math.min(hits, misses) < ENOUGH_FOR_JEFFREYS ? 0 : 0.5;
  return [
    hits ? betaQuantile(hits + less, misses + 1 - less, 0.025) : 0,
    misses ? betaQuantile(hits + 1 - less, misses + less, 0.975) : 1,
  ];
}

// Those that a page shows only when they are asked for, from what `rates` returns.
const RARER = {
  tpr: (p) => p.recall,
  tnr: (p) => 1 - p.fpr,
  specificity: (p) => 1 - p.fpr,
  npv: (p) => p.tn / (p.tn + p.fn),
  iou: (p) => p.tp / (p.tp + p.fp + p.fn),
  balanced_accuracy: (p) => (p.recall + 1 - p.fpr) / 2,
  youden: (p) => p.recall - p.fpr,
  lift: (p) => p.recall / p.flagged,
  mcc: ({ tp, fp, fn, tn }) =>
    (tp * tn - fp * fn) / Math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
  kappa: ({ tp, fp, fn, tn }) =>
    (2 * (tp * tn - fp * fn)) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
};
const USUAL = ["precision", "recall", "fpr", "fnr", "f1", "accuracy", "flagged"];

/** The function that gives a named rate, or nothing if no threshold moves that read-out. */
export function formula(name) {
  const weighed = /^fbeta(?:@beta=([^@]+))?$/.exec(name);
  if (!weighed) return USUAL.includes(name) ? (point) => point[name] : RARER[name];
  const squared = (weighed[1] ?? 1) ** 2;
  return ({ tp, fp, fn }) => ((1 + squared) * tp) / ((1 + squared) * tp + squared * fn + fp);
}
