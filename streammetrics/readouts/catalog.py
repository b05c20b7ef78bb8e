"""Every read-out that can be asked for by name. A new metric is a function and a line here."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from streammetrics.readouts import (
    calibration,
    costs,
    curves,
    intervals,
    isotonic,
    retrieval,
    whole_rows,
)
from streammetrics.readouts.class_readings import MulticlassReading
from streammetrics.readouts.confusion import LOWER_IS_BETTER, RATES, Amount, ratio
from streammetrics.readouts.figure import LEVEL, Ends, Figure, Readout, Shown
from streammetrics.readouts.ranking import SLACK
from streammetrics.readouts.reading import Reading
from streammetrics.readouts.variations import Extremes
from streammetrics.readouts.weights import counts_rows

# The forms of task. "matrix" is multiclass without curves.
BINARY = ("binary",)
THRESHOLDED = ("binary", "multilabel")
RANKED = (*THRESHOLDED, "multiclass")
LABELLED = (*RANKED, "matrix")
ONE_CLASS_A_ROW = ("binary", "multiclass", "matrix")
FORECASTS = ("binary", "multiclass")
# Where an argument applies, if not wherever its read-out does.
_ONLY_FOR = {
    "threshold": THRESHOLDED,
    "max_fpr": BINARY,
    "average": LABELLED[1:],
    "top_k": ("multiclass",),
    "weights": ONE_CLASS_A_ROW[1:],
}

SHARE, SIGNED, POSITIVE = (0.0, 1.0), (-1.0, 1.0), (0.0, math.inf)
_RATE_LIMITS = {"kappa": SIGNED, "mcc": SIGNED, "youden": SIGNED, "lift": POSITIVE}
# The rates that are a share of rows: the counts that are hits, and those that are misses.
_SHARES = {
    "accuracy": ("tp tn", "fp fn"),
    "precision": ("tp", "fp"),
    "npv": ("tn", "fn"),
    "iou": ("tp", "fp fn"),
    "prevalence": ("tp fn", "fp tn"),
    "flagged": ("tp fp", "fn tn"),
    "fpr": ("fp", "tn"),
    "fnr": ("fn", "tp"),
    **dict.fromkeys(("recall", "tpr"), ("tp", "fn")),
    **dict.fromkeys(("specificity", "tnr"), ("tn", "fp")),
}


def _share_interval(name: str, reading: Reading, level: float, top_k: int = 1) -> Ends | None:
    """None where its rows weigh differently from class to class."""
    if isinstance(reading, MulticlassReading):
        if name != "accuracy" or (top_k == 1 and np.ptp(reading.units)):
            return None
        (hits, misses), rows = reading.hits_and_misses(top_k), reading.totals(1)
        unit = rows / rows.sum() @ reading.units
    else:
        counts = [each.split() for each in _SHARES[name]]
        hits, misses = (sum(getattr(reading.confusion, count) for count in c) for c in counts)
        unit, *others = {reading.units[int(c in ("tp", "fn"))] for each in counts for c in each}
        if others:
            return None
    return intervals.of_share(hits / unit, misses / unit, level)


def _rate(
    name: str,
    title: str = "",
    tasks: tuple[str, ...] = BINARY,
    shown: Shown = None,
    *arguments: str,
) -> Readout:
    return Readout(
        name,
        title or name,
        lambda r, **given: r.rate(name, **given),
        tasks,
        name not in LOWER_IS_BETTER,
        shown,
        ("threshold", *arguments),
        _RATE_LIMITS.get(name, SHARE),
        interval=partial(_share_interval, name) if name in _SHARES else None,
    )


def _fact(
    name: str, title: str, function: Callable[..., Amount], tasks: tuple[str, ...], shown: Shown
) -> Readout:
    return Readout(name, title, function, tasks, None, shown, estimate=False)


def _with_bounds(line: Readout) -> list[Readout]:
    """A headline that comes with a name for each of its bounds."""
    ends = [
        line._replace(
            name=f"{line.name}_{word}",
            title="",
            function=lambda r, end=end: Figure(line, r).bounds[end],
            arguments=("average",),
            estimate=False,
        )
        for end, word in enumerate(("low", "high"))
    ]
    return [line, *ends]


def _is_partial(max_fpr: float | None) -> bool:
    if max_fpr is not None and not 0 < max_fpr <= 1:
        raise ValueError(f"max_fpr must be above 0 and at most 1; got {max_fpr!r}")
    return max_fpr is not None and max_fpr < 1


def _area(reading: Reading, max_fpr: float | None = None, standardized: bool = True) -> Amount:
    if _is_partial(max_fpr):
        return curves.partial_auc(reading.histogram, max_fpr or 1, standardized)
    return reading.ranked("roc_auc").value


def _area_bounds(reading: Reading, max_fpr: float | None = None) -> Ends | None:
    return None if _is_partial(max_fpr) else reading.ranked("roc_auc")[1:]


def _area_interval(reading: Reading, level: float, max_fpr: float | None = None) -> Ends | None:
    return None if _is_partial(max_fpr) else intervals.score(reading.auc_sample, level)


def _as_gini(low: Amount, high: Amount) -> Ends:
    return 2 * low - 1, 2 * high - 1


_ROC_AUC = Readout(
    "roc_auc",
    "ROC AUC",
    _area,
    RANKED,
    shown="headline",
    arguments=("average", "max_fpr"),
    limits=SHARE,
    bounds=_area_bounds,
    interval=_area_interval,
)
_AVERAGE_PRECISION = Readout(
    "average_precision",
    "Average precision",
    lambda r: r.ranked("average_precision").value,
    RANKED,
    shown="headline",
    arguments=("average",),
    limits=SHARE,
    bounds=lambda r: r.ranked("average_precision")[1:],
    unseen=0.25,  # One negative above all others lowers the precision of every positive.
    most_steps=512,
)
_GINI = Readout(
    "gini",
    "Gini",
    lambda r: 2 * _area(r) - 1,
    RANKED,
    arguments=("average",),
    limits=SIGNED,
    bounds=lambda r: _as_gini(*r.ranked("roc_auc")[1:]),
    interval=lambda r, level: _as_gini(*intervals.score(r.auc_sample, level)),
)


def _score_end(end: int, word: str) -> Readout:
    def function(reading: Reading, level: float = LEVEL) -> Amount:
        return Figure(_ROC_AUC, reading).interval(level)[end]

    line = _fact(f"roc_auc_score_{word}", "", function, BINARY, "detail")
    return line._replace(higher_is_better=True, arguments=("level",))


def _prevalence(reading: Reading) -> Amount:
    point = reading.confusion
    positives = point.tp + point.fn
    return ratio(positives, positives + point.fp + point.tn)


def _flagged(reading: Reading) -> Amount:
    point = reading.confusion
    flagged = point.tp + point.fp
    return ratio(flagged, flagged + point.fn + point.tn)


def _of_curve(
    function: Callable[..., Amount], title: str, higher_is_better: bool = True
) -> Readout:
    return Readout(
        function.__name__,
        title,
        lambda r: function(r.histogram),
        higher_is_better=higher_is_better,
        limits=SHARE,
    )


_KS = _of_curve(curves.ks, "KS")


def _ks_interval(reading: Reading, level: float) -> Ends:
    figure, (n, p) = Figure(_KS, reading), reading.tally.totals()[:, 0] / reading.units
    low, high = figure.sampled(level)
    return min(low, intervals.least_distance(figure.value, n, p, level)), high


def _calibration(
    function: Callable[..., Amount], title: str, tasks: tuple[str, ...], **more: object
) -> Readout:
    def read(reading: Reading, **given: object) -> Amount:
        return reading.calibration(function, **given)

    line = Readout(function.__name__, title, read, tasks, False, "detail", limits=POSITIVE)
    return line._replace(**more)  # type: ignore[arg-type]


def _error_bounds(reading: Reading, **groups: object) -> Ends:
    if (own := reading.confidence) is None or own.is_exact:
        return (reading.calibration(calibration.calibration_error, **groups),) * 2
    cells, from_logits = own.histogram, own.settings.task.from_logits
    ends = (calibration.Forecasts(at, cells, from_logits) for at in (cells.lower, cells.upper))
    return calibration.error_bounds(*ends, **groups)  # type: ignore[arg-type]


def _error_interval(reading: Reading, level: float, **groups: object) -> Ends:
    own = reading.confidence or reading
    value = own.calibration(calibration.calibration_error, **groups)
    down, up = calibration.error_margins(own.forecasts, own.units, level, **groups)  # type: ignore[arg-type]
    return value - down, value + up


def _count(name: str) -> Readout:
    line = _rate(name, name.upper())
    return line._replace(higher_is_better=name.startswith("t"), limits=POSITIVE)


def _net_benefit(reading: Reading) -> Amount:
    odds = costs.odds_of(reading.thresholds[0], reading.settings.task.from_logits, reading.sign)
    return costs.net_benefit(reading.confusion, odds)


def _of_list(function: Callable[..., Amount], title: str) -> Readout:
    """Ranks are those of rows, so weights must be repeat counts."""

    def read(reading: Reading, **given: float) -> Amount:
        return function(reading.histogram, **given) if counts_rows(reading.tally) else math.nan

    return Readout(function.__name__, title, read, arguments=("top",), limits=SHARE)


def _aurc(reading: MulticlassReading) -> Amount:
    if not (top := reading.top):
        return math.nan
    tally = top.tally
    unit = 1 if counts_rows(tally) else ratio(tally.totals().sum(), tally.rows) or 1
    return retrieval.aurc(top.histogram, unit)


def _miscalibration(reading: Reading) -> Amount:
    return reading.calibration(calibration.brier) - isotonic.recalibrated_brier(reading.histogram)


def _miscalibration_bounds(reading: Reading) -> Ends:
    low, high = Figure(CATALOG["brier"], reading).bounds
    left = isotonic.recalibrated_brier(reading.varied(Extremes()).histogram)
    return low - left.max() - SLACK, high - left.min() + SLACK


_COSTS = ("fp", "fn", "prevalence")
_LISTED = [
    _fact("count", "Rows", lambda r: r.tally.rows, (*LABELLED, "scores"), "headline"),
    *_with_bounds(_ROC_AUC),
    *_with_bounds(_AVERAGE_PRECISION),
    _rate("accuracy", "Accuracy", LABELLED, "headline", "top_k"),
    _rate("precision", "Precision", LABELLED, "headline", "average"),
    _rate("recall", "Recall", LABELLED, "headline", "average"),
    _rate("f1", "F1", LABELLED, "headline", "average"),
    _fact("threshold", "Threshold", lambda r: r.rate("threshold"), THRESHOLDED, "headline"),
    _rate("prevalence", "Prevalence", BINARY, "headline")._replace(
        function=_prevalence,
        higher_is_better=None,
        arguments=(),
        bounds=lambda r: (_prevalence(r),) * 2,
    ),
    _rate("iou", "IoU", LABELLED, None, "average"),
    _rate("fpr", "FPR"),
    _rate("flagged", "Share flagged")._replace(function=_flagged, higher_is_better=None),
    _rate("mcc", "MCC", ONE_CLASS_A_ROW),
    _rate("kappa", "Kappa", ONE_CLASS_A_ROW, None, "weights"),
    _rate("balanced_accuracy", "Balanced accuracy", ONE_CLASS_A_ROW),
    _rate("fbeta", "F-beta", BINARY, None, "beta")._replace(
        function=lambda r, beta=1: r.confusion.fbeta(beta)
    ),
    _GINI,
    _ROC_AUC._replace(
        name="partial_auc",
        title="Partial AUC",
        function=partial(_area, standardized=False),
        tasks=BINARY,
        shown=None,
        arguments=("max_fpr",),
    ),
    _KS._replace(interval=_ks_interval),
    _of_curve(curves.break_even, "Break-even"),
    _of_curve(curves.equal_error_rate, "Equal error rate", higher_is_better=False),
    _score_end(0, "low"),
    _score_end(1, "high"),
    _calibration(calibration.brier, "Brier score", FORECASTS, limits=(0.0, 2.0)),
    _calibration(calibration.log_loss, "Log loss", FORECASTS),
    _calibration(calibration.normalized_entropy, "Normalised entropy", BINARY),
    _calibration(
        calibration.calibration_error,
        "Calibration error",
        FORECASTS,
        arguments=("n_bins", "strategy"),
        limits=SHARE,
        bounds=_error_bounds,
        interval=_error_interval,
        varies=False,
    ),
    _calibration(calibration.calibration_ratio, "Calibration ratio", BINARY, higher_is_better=None),
    Readout(
        "miscalibration",
        "Miscalibration",
        _miscalibration,
        BINARY,
        False,
        limits=SHARE,
        bounds=_miscalibration_bounds,
    ),
    _of_curve(isotonic.discrimination, "Discrimination")._replace(limits=(0.0, 0.25)),
    *map(_count, ("tp", "fp", "fn", "tn")),
    Readout(
        "cost",
        "Cost",
        lambda r, **given: costs.cost(r.confusion, **given),
        BINARY,
        False,
        arguments=("threshold", *_COSTS),
        limits=POSITIVE,
    ),
    Readout(
        "min_cost",
        "Least cost",
        lambda r, **given: costs.min_cost(r.histogram, **given),
        BINARY,
        False,
        arguments=_COSTS,
        limits=POSITIVE,
    ),
    Readout(
        "net_benefit",
        "Net benefit",
        _net_benefit,
        arguments=("threshold",),
        limits=(-math.inf, 1.0),
    ),
    _of_list(retrieval.ndcg, "NDCG"),
    _of_list(retrieval.mrr, "MRR"),
    _of_list(retrieval.hit_rate, "Hit rate"),
    Readout(
        "aurc", "Area under the risk-coverage curve", _aurc, ("multiclass",), False, limits=SHARE
    ),
    whole_rows.line("subset_accuracy", "Subset accuracy", None),
]
CATALOG = {readout.name: readout for readout in _LISTED}
CATALOG |= {name: _rate(name) for name in RATES if name not in CATALOG}

# Those whose bounds are headlines too.
BOUNDED = [name for name in CATALOG if f"{name}_low" in CATALOG]


def arguments_of(readout: Readout, task: str) -> list[str]:
    return [name for name in readout.arguments if task in _ONLY_FOR.get(name, readout.tasks)]


def names_for(task: str, *shown: Shown) -> list[str]:
    """The read-outs of a form of task, or only those that are shown in one of these ways."""
    found = (readout for readout in CATALOG.values() if task in readout.tasks)
    return [readout.name for readout in found if not shown or readout.shown in shown]
