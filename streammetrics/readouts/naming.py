"""From a name such as ``fpr@tpr=0.95`` to a read-out."""

import difflib
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from streammetrics.readouts import catalog, operating
from streammetrics.readouts.catalog import Readout
from streammetrics.readouts.confusion import RATES
from streammetrics.readouts.histogram import Histogram
from streammetrics.readouts.reading import PerClass, Reading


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
    base, *parts = str(name).split("@")
    if not parts or base not in catalog.names_for(task):
        raise _unknown(base, task)
    readout, given = catalog.CATALOG[base], dict(part.partition("=")[::2] for part in parts)
    allowed = readout.arguments_for(task)
    try:
        if len(parts) == 1 and task == "binary" and base in RATES and set(given) <= {*RATES, "top"}:
            goal = _goal(base, *given.popitem())
            return readout._replace(name=name, title=name, function=lambda r: r.in_any_order(goal))
        if len(given) == len(parts) and set(given) <= set(allowed):
            arguments = {key: _ARGUMENTS[key](text.lower()) for key, text in given.items()}
            return readout._replace(
                name=name, title=name, function=partial(_call, readout, arguments)
            )
    except ValueError as error:
        choices = str(error) if str(error).startswith(":") else ""
        raise ValueError(f"{name!r} has a value that is missing or out of range{choices}") from None
    goals = ["top", "another rate"] if task == "binary" and base in RATES else []
    takes = ", ".join([*allowed, *goals]) or "nothing"
    raise ValueError(f"{name!r} is not a read-out of {_of(task)}: after @, {base} takes {takes}")


def _call(readout: Readout, arguments: dict[str, object], reading: Reading) -> catalog.Result:
    own = dict(arguments)
    shared = {key: own.pop(key) for key in ("threshold", "average") if key in own}
    return readout.function(reading.but(**shared) if shared else reading, **own)


def _goal(rate: str, other: str, text: str) -> Callable[[Histogram], float]:
    limit = _number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if other != "top":
        if abs(limit) > 1 and other != "lift":
            raise ValueError
        return partial(operating.best_rate, rate=rate, other=other, limit=limit)
    if not (0 < limit <= 1 if text.endswith("%") else limit >= 1):
        raise ValueError

    def at_top(histogram: Histogram) -> float:
        rows = limit * operating.total_rows(histogram) if text.endswith("%") else limit
        if histogram.positives.dtype.kind == "f" and rows > operating.total_rows(histogram):
            return math.nan  # Of small or faded weights, the top would be everything.
        return float(getattr(operating.top(histogram, rows), rate))

    return at_top


def did_you_mean(name: str, known: list[str]) -> str:
    meant = _ELSEWHERE.get(name.lower())
    near = [meant] if meant in known else difflib.get_close_matches(name.lower(), known, cutoff=0.5)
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


def threshold_in(name: str) -> float | None:
    """The threshold that a valid name asks for, so that a caller can declare it."""
    given = dict(part.partition("=")[::2] for part in name.split("@")[1:])
    return float(given["threshold"]) if "threshold" in given else None


def values(reading: Reading, names: Iterable[str], warn: bool = True) -> dict[str, PerClass]:
    return {name: named(name, reading.settings.task.form).of(reading, warn) for name in names}
