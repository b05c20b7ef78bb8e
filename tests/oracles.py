"""Each read-out of the catalog, from raw rows, by scikit-learn or by its definition."""

import numpy as np
from scipy import optimize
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


RANKING = {f.__name__: f for f in (roc_auc, average_precision, gini)}
BINARY = RANKING | {
    **{f.__name__: f for f in (partial_auc, equal_error_rate, calibration_error, log_loss)},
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
    multiclass, threshold = y.ndim == 1, given.pop("threshold", 0.5)
    if multiclass and base in MULTICLASS:
        return MULTICLASS[base](y, s, w, **given)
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


def _of_binary(base, given, y, s, w):
    if base in BINARY:
        return BINARY[base](y, s, w, **given)
    if "top" in given:
        return at_top(y, s, w, given["top"])[base]
    if set(given) - {"threshold", "beta"}:
        return with_goal(base, *given.popitem(), y, s, w)
    return rates(y, s >= given.get("threshold", 0.5), w, given.get("beta", 1.0)).get(base)
