"""From a name such as ``fpr@tpr=0.95`` to a read-out."""

import difflib
import math
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from streammetrics.readouts import catalog, operating
from streammetrics.readouts.confusion import RATES, Amount
from streammetrics.readouts.figure import Figure, Readout
from streammetrics.readouts.reading import PerClass, Reading
from streammetrics.readouts.weights import counts_rows


def _number(text: str) -> float:
    if math.isnan(value := float(text)):
        raise ValueError
    return value


def _one_of(*words: str) -> Callable[[str], str | None]:
    def checked(text: str) -> str | None:
        if text not in words:
            raise ValueError(f": choose from {', '.join(words)}")
        return None if text == "none" else text

    return checked


# What other libraries call them.
_ELSEWHERE = {
    "auc": "roc_auc",
    "auroc": "roc_auc",
    "ece": "calibration_error",
    "eer": "equal_error_rate",
}
_ELSEWHERE |= dict.fromkeys(("ap", "auprc", "pr_auc", "map"), "average_precision")
_ELSEWHERE |= {
    "dice": "f1",
    "jaccard": "iou",
    "miou": "iou",
    "nll": "log_loss",
    "sensitivity": "recall",
}
_ENDS = ("low", "high")
_FORMS = {"matrix": "multiclass metrics with curves=False"}


_ARGUMENTS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("threshold", "max_fpr", "beta", "level"), _number),
    **dict.fromkeys(("top_k", "n_bins"), int),
    "average": _one_of("macro", "weighted", "micro", "none"),
    "weights": _one_of("linear", "quadratic", "none"),
    "strategy": _one_of("uniform", "quantile", "logit"),
}


def named(name: str, task: str) -> Readout:
    """Return the task's read-out of this name, or say what is wrong with the name."""
    known = catalog.CATALOG.get(name)
    if known and task in known.tasks:
        return known
    if end := end_in(name):
        return _end_of(with_uncertainty(end[0], task), end[1])
    base, *parts = str(name).split("@")
    if end := end_in(base):
        meant = "@".join([end[0], *parts])
        raise ValueError(f"{name!r} has its end in the middle; write {meant}.{_ENDS[end[1]]}")
    if not parts or base not in catalog.names_for(task):
        raise _unknown(base, task)
    readout, given = catalog.CATALOG[base], dict(part.partition("=")[::2] for part in parts)
    readout, allowed = readout._replace(name=name, title=name), catalog.arguments_of(readout, task)
    try:
        if len(parts) == 1 and task == "binary" and base in RATES and set(given) <= {*RATES, "top"}:
            goal, has_goal = _goal(base, *next(iter(given.items()))), "top" not in given
            return readout._replace(function=goal, arguments=(), interval=None, has_goal=has_goal)
        if len(given) == len(parts) and set(given) <= set(allowed):
            return readout._replace(given={k: _ARGUMENTS[k](v.lower()) for k, v in given.items()})
    except ValueError as error:
        choices = str(error) if str(error).startswith(":") else ""
        raise ValueError(f"{name!r} has a value that is missing or out of range{choices}") from None
    goals = ["top", "another rate"] if task == "binary" and base in RATES else []
    takes = ", ".join([*allowed, *goals]) or "nothing"
    raise ValueError(f"{name!r} is not a read-out of {_of(task)}: after @, {base} takes {takes}")


def end_in(name: str) -> tuple[str, int] | None:
    """For an end of an interval, the read-out's name, and 0 or 1."""
    stem, _, end = str(name).rpartition(".")
    return (stem, _ENDS.index(end)) if end in _ENDS else None


def with_uncertainty(name: str, task: str) -> Readout:
    """As `named`, for a read-out whose bounds or interval are wanted."""
    if end := end_in(name):
        raise ValueError(
            f"{name!r} is an end of the interval of {end[0]!r}, and has no ends itself"
        )
    return named(name, task)


def _end_of(readout: Readout, end: int) -> Readout:
    def function(reading: Reading) -> Amount:
        return Figure(readout, reading).interval()[end]

    name = f"{readout.name}.{_ENDS[end]}"
    return Readout(name, name, function, readout.tasks, readout.higher_is_better, estimate=False)


def _goal(rate: str, other: str, text: str) -> Callable[[Reading], Amount]:
    limit = _number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if other != "top":
        if abs(limit) > 1 and other != "lift":
            raise ValueError
        return lambda reading: operating.best_rate(reading.histogram, rate, other, limit)
    if not (0 < limit <= 1 if text.endswith("%") else 1 <= limit < math.inf):
        raise ValueError

    def at_top(reading: Reading) -> Amount:
        total = operating.total_rows(reading.histogram)
        rows = limit * total if text.endswith("%") else limit
        # Small or faded weights do not say how many places would stay empty.
        defined = (total > 0) & (counts_rows(reading.tally) | (rows <= total * (1 + 1e-12)))
        return np.where(defined, getattr(operating.top(reading.histogram, rows), rate), np.nan)

    return at_top


def did_you_mean(name: str, known: list[str]) -> str:
    """Only for a misspelling or a synonym. A further word, as in subset_accuracy, is neither."""
    name = name.lower()
    meant = _ELSEWHERE.get(stem := name.removesuffix("_score"), stem)
    others = [each for each in known if not {*each.split("_")} < {*name.split("_")}]
    near = [meant] if meant in known else difflib.get_close_matches(name, others, cutoff=0.75)
    return f" (is it {' or '.join(map(str, near))}?)" if near else ""


def _of(task: str) -> str:
    return _FORMS.get(task, f"{task} metrics")


def _unknown(name: str, task: str) -> ValueError:
    known = catalog.names_for(task)
    hint = did_you_mean(name, known) if name not in catalog.CATALOG else ""
    return ValueError(
        f"{name!r} is not a read-out of {_of(task)}{hint}. Give one of {', '.join(known)}"
    )


def check_known(name: str) -> None:
    """Refuse a name that no task has."""
    for task in catalog.LABELLED[1:]:
        with suppress(ValueError):
            named(name, task)
            return
    named(name, "binary")


def sets_own_threshold(name: str) -> bool:
    """Whether it is read where a goal is met, as ``recall@top=20%`` is."""
    return any(part.partition("=")[0] in (*RATES, "top") for part in name.split("@")[1:])


def thresholds_in(names: Iterable[str]) -> list[float]:
    """The finite thresholds that valid names ask for, so that a caller can declare them."""
    stems = (end[0] if (end := end_in(name)) else name for name in names)
    parts = (part.partition("=") for stem in stems for part in stem.split("@")[1:])
    asked = (_number(text) for key, _, text in parts if key == "threshold")
    return [threshold for threshold in asked if math.isfinite(threshold)]


def values(reading: Reading, names: Iterable[str], warn: bool = True) -> dict[str, PerClass]:
    return {name: named(name, reading.settings.task.form).of(reading, warn) for name in names}
