"""Every read-out that can be asked for by name. A new metric is a function and a line here."""

import difflib
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from streammetrics.readouts import calibration, curves
from streammetrics.readouts.confusion import RATES, ratio
from streammetrics.readouts.ranking import Bounded
from streammetrics.readouts.reading import Reading
from streammetrics.readouts.warning import warn_if_wide

BINARY = ("binary",)
LABELLED = (*BINARY, "multilabel", "multiclass")

# Headlines are what `compute()` returns. Details join them in JSON, reports and Prometheus.
Shown = Literal["headline", "detail"] | None


class Readout(NamedTuple):
    """A function that returns `Bounded` gives a warning where the bounds are wide."""

    name: str
    title: str
    function: Callable[[Reading], float | Bounded[float]]
    tasks: tuple[str, ...] = BINARY
    higher_is_better: bool | None = True
    shown: Shown = None

    def of(self, reading: Reading, warn: bool = True) -> float:
        found = self.function(reading)
        if not isinstance(found, Bounded):
            return found
        if warn and not reading.settings.bins_chosen:
            warn_if_wide(self.title, found.low, found.high)
        return float(found.value)


def _with_bounds(
    name: str, title: str, function: Callable[[Reading], Bounded[float]]
) -> list[Readout]:
    return [
        Readout(name, title, function, LABELLED, shown="headline"),
        Readout(f"{name}_low", "", lambda r: r.bounded(name).low, LABELLED, shown="headline"),
        Readout(f"{name}_high", "", lambda r: r.bounded(name).high, LABELLED, shown="headline"),
    ]


def _rate(
    name: str, title: str = "", tasks: tuple[str, ...] = BINARY, shown: Shown = None
) -> Readout:
    direction = None if name == "threshold" else name not in ("fpr", "fnr")
    return Readout(name, title or name, lambda r: r.rate(name), tasks, direction, shown)


def _calibration(
    name: str, title: str, function: Callable[[calibration.Forecasts], float]
) -> Readout:
    direction = None if name == "calibration_ratio" else False
    return Readout(name, title, lambda r: function(r.forecasts), BINARY, direction, "detail")


def _prevalence(reading: Reading) -> float:
    point = reading.confusion
    positives = point.tp + point.fn
    return float(ratio(positives, positives + point.fp + point.tn))


_LISTED = [
    Readout("count", "Rows", lambda r: r.tally.rows, (*LABELLED, "scores"), None, "headline"),
    *_with_bounds("roc_auc", "ROC AUC", lambda r: r.roc_auc()),
    *_with_bounds(
        "average_precision", "Average precision", lambda r: r.bounded("average_precision")
    ),
    _rate("accuracy", "Accuracy", LABELLED, "headline"),
    _rate("precision", "Precision", LABELLED, "headline"),
    _rate("recall", "Recall", LABELLED, "headline"),
    _rate("f1", "F1", LABELLED, "headline"),
    _rate("threshold", "Threshold", (*BINARY, "multilabel"), "headline"),
    Readout("prevalence", "Prevalence", _prevalence, BINARY, None, "headline"),
    _rate("iou", "IoU", LABELLED),
    _rate("fpr", "FPR"),
    Readout("ks", "KS", lambda r: r.in_any_order(curves.ks)),
    Readout("break_even", "Break-even", lambda r: r.in_any_order(curves.break_even)),
    Readout(
        "equal_error_rate",
        "Equal error rate",
        lambda r: r.in_any_order(curves.equal_error_rate),
        higher_is_better=False,
    ),
    _calibration("brier", "Brier score", calibration.brier),
    _calibration("log_loss", "Log loss", calibration.log_loss),
    _calibration("normalized_entropy", "Normalised entropy", calibration.normalized_entropy),
    _calibration("calibration_error", "Calibration error", calibration.calibration_error),
    _calibration("calibration_ratio", "Calibration ratio", calibration.calibration_ratio),
]
CATALOG = {readout.name: readout for readout in _LISTED}
CATALOG |= {name: _rate(name) for name in RATES if name not in CATALOG}

BOUNDED = [name for name in CATALOG if f"{name}_low" in CATALOG]


def names_for(task: str, *shown: Shown) -> list[str]:
    """The task's read-outs, or only those that are shown in one of these ways."""
    found = (readout for readout in CATALOG.values() if task in readout.tasks)
    return [readout.name for readout in found if not shown or readout.shown in shown]


def named(name: str, task: str) -> Readout:
    if name not in CATALOG or task not in CATALOG[name].tasks:
        known = names_for(task)
        near = difflib.get_close_matches(str(name), known, n=1)
        raise ValueError(
            f"{name!r} is not a read-out of {task} metrics{f' (is it {near[0]}?)' if near else ''}"
            f". Give a function of the accumulator, or one of {', '.join(known)}"
        )
    return CATALOG[name]


def values(reading: Reading, names: Iterable[str], warn: bool = True) -> dict[str, float]:
    return {name: named(name, reading.settings.task.name).of(reading, warn) for name in names}
