"""Each read-out of the catalog, from raw rows, by scikit-learn or by its definition."""

import numpy as np
from model_diagnostics import scoring
from scipy import optimize, stats
from sklearn import metrics as sk


def rates(y, flagged, w, beta=1.0):
    tn, fp, fn, tp = sk.confusion_matrix(y, flagged, labels=[0, 1], sample_weight=w).ravel() * 1.0
    return rates_of(tp, fp, fn, tn, beta)


@np.errstate(all="ignore")
def rates_of(tp, fp, fn, tn, beta=1.0):
    rows, recall, specificity = tp + fp + fn + tn, tp / (tp + fn), tn / (tn + fp)
    chance = ((tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)) / rows**2
    return {
        **dict.fromkeys(["recall", "tpr"], recall),
        **dict.fromkeys(["specificity", "tnr"], specificity),
        **{"tp": tp, "fp": fp, "fn": fn, "tn": tn},
        "flagged": (tp + fp) / rows,
        "precision": tp / (tp + fp),
        "npv": tn / (tn + fn),
        "fpr": fp / (fp + tn),
        "fnr": fn / (fn + tp),
        "accuracy": (tp + tn) / rows,
        "balanced_accuracy": (recall + specificity) / 2,
        "youden": recall + specificity - 1,
        "f1": 2 * tp / (2 * tp + fp + fn),
        "fbeta": (1 + beta**2) * tp / ((1 + beta**2) * tp + fp + beta**2 * fn),
        "iou": tp / (tp + fp + fn),
        "lift": tp / (tp + fp) / ((tp + fn) / rows),
        "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        "kappa": ((tp + tn) / rows - chance) / (1 - chance),
    }


def sweep(y, s, w):
    """tp, fp, fn and tn at every threshold, from one that flags nothing."""
    flagged = s >= np.append(np.inf, np.unique(s)[::-1])[:, None]
    return [
        rows @ (w * side)
        for rows, side in [(flagged, y), (flagged, ~y), (~flagged, y), (~flagged, ~y)]
    ]


def at_top(y, s, w, rows):
    counts = sweep(y, s, w)
    return rates_of(*(np.interp(rows, counts[0] + counts[1], each) for each in counts))


def with_goal(rate, other, limit, y, s, w):
    points = rates_of(*sweep(y, s, w))
    signs = {name: -1 if name in ("fpr", "fnr") else 1 for name in (rate, other)}
    found = points[rate][signs[other] * (points[other] - limit) >= -1e-12]
    return signs[rate] * np.fmax.reduce(signs[rate] * found, initial=np.nan)


def calibration_error(y, s, w, n_bins=10):
    groups = np.searchsorted(np.linspace(0, 1, int(n_bins) + 1)[1:-1], s)
    return np.abs(np.bincount(groups, w * (y - s))).sum() / w.sum()


def partial_auc(y, s, w, max_fpr=1.0):
    scaled = sk.roc_auc_score(y, s, sample_weight=w, max_fpr=max_fpr)
    return (
        scaled if max_fpr == 1 else max_fpr**2 / 2 + (2 * scaled - 1) * (max_fpr - max_fpr**2 / 2)
    )


def equal_error_rate(y, s, w):
    fpr, tpr, _ = sk.roc_curve(y, s, sample_weight=w)
    steps = np.arange(len(fpr))
    crossing = optimize.brentq(
        lambda t: np.interp(t, steps, fpr + tpr) - 1, 0, steps[-1], xtol=1e-14
    )
    return np.interp(crossing, steps, fpr)


def log_loss(y, s, w):
    return sk.log_loss(y, s, sample_weight=w)


def roc_auc(y, s, w, **more):
    return sk.roc_auc_score(y, s, sample_weight=w, **more)


def average_precision(y, s, w, **more):
    return sk.average_precision_score(y, s, sample_weight=w, **more)


def gini(y, s, w, **more):
    return 2 * roc_auc(y, s, w, **more) - 1


def costs(counts, fp=1.0, fn=1.0, prevalence=None):
    rates = rates_of(*counts)
    share = (counts[0] + counts[2]) / sum(counts) if prevalence is None else prevalence
    return (1 - share) * fp * rates["fpr"] + share * fn * rates["fnr"]


def cost(y, s, w, threshold=0.5, **given):
    found = rates(y, s >= threshold, w)
    return costs([found[count] for count in ("tp", "fp", "fn", "tn")], **given)


def net_benefit(y, s, w, threshold=0.5):
    return np.average((s >= threshold) * np.where(y, 1, threshold / (threshold - 1)), weights=w)


def part_of_brier(name):
    def part(y, s, w):
        parts = scoring.decompose(y * 1.0, s, w, scoring_function=scoring.SquaredError())
        return parts[name][0]

    return part


def of_a_list(function):
    """Ranks are of rows, so there is none for weights that are no repeat counts."""
    return lambda y, s, w, **top: function(y, s, **top) if (w == 1).all() else np.nan


def first_positive(y, s):
    """Its possible ranks, and their chances when ties are broken at random."""
    tied, above = s == s[y].max(), np.count_nonzero(s > s[y].max())
    misses = np.count_nonzero(tied & ~y)
    passed = np.arange(misses + 1)
    return above + passed + 1, stats.nhypergeom(tied.sum(), misses, 1).pmf(passed)


def mrr(y, s, top=np.inf):
    ranks, chances = first_positive(y, s)
    return chances @ ((ranks <= top) / ranks)


def hit_rate(y, s, top=1):
    ranks, chances = first_positive(y, s)
    return chances @ (ranks <= top)


def ndcg(y, s, top=None):
    return sk.ndcg_score([y * 1], [s], k=top and int(top))


def aurc(y, s, w):
    wrong = (y != s.argmax(1))[np.argsort(-s.max(1))]
    return np.mean(wrong.cumsum() / np.arange(1, len(y) + 1)) if (w == 1).all() else None


RANKING = {f.__name__: f for f in (roc_auc, average_precision, gini)}
BINARY = RANKING | {
    **{f.__name__: f for f in (partial_auc, equal_error_rate, calibration_error, log_loss)},
    **{f.__name__: f for f in (cost, net_benefit)},
    **{f.__name__: of_a_list(f) for f in (ndcg, mrr, hit_rate)},
    **{name: part_of_brier(name) for name in ("miscalibration", "discrimination")},
    "min_cost": lambda y, s, w, **given: costs(sweep(y, s, w), **given).min(),
    "prevalence": lambda y, s, w: np.average(y, weights=w),
    "ks": lambda y, s, w: np.abs(rates_of(*sweep(y, s, w))["youden"]).max(),
    "break_even": lambda y, s, w: at_top(y, s, w, w @ y)["precision"],
    "brier": lambda y, s, w: sk.brier_score_loss(y, s, sample_weight=w),
    "normalized_entropy": lambda y, s, w: (
        log_loss(y, s, w) / log_loss(y, s * 0 + w @ y / w.sum(), w)
    ),
    "calibration_ratio": lambda y, s, w: w @ s / (w @ y),
}
AVERAGED_RATES = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "iou": sk.jaccard_score,
}
MULTICLASS = {
    "accuracy": lambda y, s, w, top_k=1: sk.top_k_accuracy_score(
        y, s, k=int(top_k), sample_weight=w
    ),
    "mcc": lambda y, s, w: sk.matthews_corrcoef(y, s.argmax(1), sample_weight=w),
    "kappa": lambda y, s, w, **more: sk.cohen_kappa_score(y, s.argmax(1), sample_weight=w, **more),
    "balanced_accuracy": lambda y, s, w: sk.balanced_accuracy_score(
        y, s.argmax(1), sample_weight=w
    ),
    "aurc": aurc,
    "brier": BINARY["brier"],
    "log_loss": log_loss,
    "calibration_error": lambda y, s, w, **more: calibration_error(
        y == s.argmax(1), s.max(1), w, **more
    ),
}


def oracle(name, y, s, w):
    """None if there is none for this name."""
    base, *parts = name.split("@")
    given = {k: v if v.isalpha() else float(v) for k, v in (part.split("=") for part in parts)}
    w = np.ones(len(y)) if w is None else w
    if "strategy" in given:
        return None
    if s.ndim == 1:
        return _of_binary(base, given, y, s, w)
    multiclass, own = (
        y.ndim == 1,
        set(given) - {"average"} - ({"threshold"} if y.ndim > 1 else set()),
    )
    if base == "subset_accuracy":
        return sk.accuracy_score(y, s >= 0.5, sample_weight=w)
    if given.get("average") == "samples":
        return AVERAGED_RATES[base](
            y, s >= 0.5, average="samples", sample_weight=w, zero_division=np.nan
        )
    if multiclass and base in MULTICLASS and not {"average", "class"} & set(given):
        return MULTICLASS[base](y, s, w, **given)
    if own or base not in (*RANKING, *AVERAGED_RATES, "accuracy"):
        return _of_classes(base, given, y, s, w)
    threshold = given.pop("threshold", 0.5)
    average = {"none": None}.get(word := given.pop("average", "macro"), word)
    if base in RANKING:
        return RANKING[base](np.eye(s.shape[1])[y] if multiclass else y, s, w, average=average)
    predicted = s.argmax(1) if multiclass else s >= threshold
    if base in AVERAGED_RATES:
        found = AVERAGED_RATES[base](
            y, predicted, average=average, sample_weight=w, zero_division=0
        )
        if average is None and base == "precision":
            flagged = np.eye(s.shape[1])[predicted] if multiclass else predicted
            return np.where(flagged.any(axis=0), found, np.nan)
        return found
    return 1 - sk.hamming_loss(y, predicted, sample_weight=w) if base == "accuracy" else None


def _of_classes(base, given, y, s, w):
    """Without a threshold of its own, a multiclass rate goes by each row's top score."""
    sides = np.eye(s.shape[1], dtype=bool)[y] if y.ndim == 1 else y
    at_a_threshold = base == "cost" or (
        base not in BINARY and not set(given) - {"average", "class"}
    )
    if y.ndim == 1 and at_a_threshold and "threshold" not in given:
        s = np.eye(s.shape[1])[s.argmax(1)]
    average = given.pop("average", "micro" if base in ("tp", "fp", "fn", "tn") else "macro")
    if (column := given.pop("class", None)) is None and average == "micro":
        return _of_binary(base, given, sides.ravel(), s.ravel(), w.repeat(s.shape[1]))
    each = [_of_binary(base, dict(given), *own, w) for own in zip(sides.T, s.T, strict=True)]
    if column is not None or average == "none":
        return each if column is None else each[int(column)]
    return np.average(each, weights=w @ sides if average == "weighted" else None)


def _of_binary(base, given, y, s, w):
    if base in BINARY:
        return BINARY[base](y, s, w, **given)
    if "top" in given:
        return at_top(y, s, w, given["top"])[base]
    if set(given) - {"threshold", "beta"}:
        return with_goal(base, *given.popitem(), y, s, w)
    return rates(y, s >= given.get("threshold", 0.5), w, given.get("beta", 1.0)).get(base)
