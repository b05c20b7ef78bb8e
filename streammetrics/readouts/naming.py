"""From a name such as ``fpr@tpr=0.95`` to a read-out."""

import difflib
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

from streammetrics.readouts import catalog, operating, whole_rows
from streammetrics.readouts.confusion import RATES, Amount
from streammetrics.readouts.figure import ClassMean, Readout
from streammetrics.readouts.reading import PerClass, Reading
from streammetrics.readouts.weights import counts_rows


def _number(text: str) -> float:
    if math.isnan(value := float(text)):
        raise ValueError
    return value


def _between(least: float, most: float) -> Callable[[str], float]:
    def checked(text: str) -> float:
        if not least <= (value := float(text)) <= most or math.isinf(value):
            raise ValueError
        return value

    return checked


def _rank(text: str) -> int:
    if (rank := int(text)) < 1:
        raise ValueError
    return rank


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
_GOALS = {*RATES, "top"}
_ENDS = ("low", "high")
_FORMS = {"matrix": "multiclass metrics with curves=False"}


_ARGUMENTS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("threshold", "max_fpr", "beta", "level"), _number),
    **dict.fromkeys(("top_k", "n_bins"), int),
    **dict.fromkeys(("fp", "fn"), _between(0, math.inf)),
    "prevalence": _between(0, 1),
    "top": _rank,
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
    line, given = catalog.CATALOG.get(base), dict(part.partition("=")[::2] for part in parts)
    if len(given) < len(parts):
        raise ValueError(f"{name!r} is not a read-out: it has an argument twice")
    if task == "multilabel" and base in whole_rows.RATES and is_of_rows(name) and len(parts) == 1:
        return whole_rows.line(name, name, base)
    if line and task in line.tasks and set(given) <= set(catalog.arguments_of(line, task)):
        return line._replace(name=name, title=name, given=_parsed(name, given))
    if line and task == "binary" and base in RATES and len(parts) == 1 and set(given) <= _GOALS:
        with _naming_the_value(name):
            goal, has_goal = _goal(base, *next(iter(given.items()))), "top" not in given
        changes = {"arguments": (), "interval": None, "has_goal": has_goal}
        return line._replace(name=name, title=name, function=goal, **changes)  # type: ignore[arg-type]
    if line and task in catalog.LABELLED[1:] and (found := _of_classes(name, line, given, task)):
        return found
    if not (line and (task in line.tasks or (parts and _applies(line, task)))):
        raise _unknown(base, task)
    takes = [*catalog.arguments_of(line, task if task in line.tasks else "binary")]
    takes += ["top", "another rate"] * (base in RATES and task != "matrix")
    takes += ["average", "class"] * (task != "binary" and _applies(line, task))
    listed = ", ".join(dict.fromkeys(takes)) or "nothing"
    raise ValueError(f"{name!r} is not a read-out of {_of(task)}: after @, {base} takes {listed}")


@contextmanager
def _naming_the_value(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        choices = str(error) if str(error).startswith(":") else ""
        raise ValueError(f"{name!r} has a value that is missing or out of range{choices}") from None


def _parsed(name: str, given: dict[str, str]) -> dict[str, object]:
    with _naming_the_value(name):
        return {
            k: text if k == "class" else _ARGUMENTS[k](text.lower()) for k, text in given.items()
        }


def _applies(line: Readout, task: str) -> bool:
    """Whether a class has it against the rest. Without curves, only top scores are known."""
    return "binary" in line.tasks and (task != "matrix" or "threshold" in line.arguments)


def _of_classes(name: str, line: Readout, given: dict[str, str], task: str) -> Readout | None:
    """Any binary read-out is one of each class against the rest."""
    own = {key: text for key, text in given.items() if key not in ("average", "class")}
    goal = line.name in RATES and len(own) == 1 and set(own) <= _GOALS
    if not (
        _applies(line, task) and (goal or set(own) <= set(catalog.arguments_of(line, "binary")))
    ):
        return None
    if task == "matrix" and (goal or "threshold" in own):
        return None
    if len(own) + 2 == len(given):
        raise ValueError(f"{name!r} has both a class and an average")
    binary = named("@".join([line.name, *map("=".join, own.items())]), "binary")
    which = _parsed(name, {key: text for key, text in given.items() if key not in own})
    which = which or ({"average": "micro"} if line.name in ("tp", "fp", "fn", "tn") else {})
    return binary._replace(
        name=name,
        title=name if given else line.title,
        tasks=(task,),
        given={**binary.given, **which},
        figure_type=partial(ClassMean, binary),
    )


def is_of_rows(name: str) -> bool:
    return name.startswith("subset_accuracy") or "@average=samples" in name


def in_lower_case(name: str) -> str:
    """All but the name of a class."""
    base, *parts = name.split("@")
    pairs = (part.partition("=") for part in parts)
    own = (
        f"class={text}" if key.lower() == "class" else f"{key}{is_}{text}".lower()
        for key, is_, text in pairs
    )
    return "@".join([base.lower(), *own])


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
        return readout.figure(reading).interval()[end]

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
    known = [
        n
        for n, line in catalog.CATALOG.items()
        if task in line.tasks or (task in catalog.LABELLED and _applies(line, task))
    ]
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
    base, *parts = name.split("@")
    return base == "min_cost" or (
        base in RATES and any(part.partition("=")[0] in _GOALS for part in parts)
    )


def thresholds_in(names: Iterable[str]) -> list[float]:
    """The finite thresholds that valid names ask for, so that a caller can declare them."""
    stems = (end[0] if (end := end_in(name)) else name for name in names)
    parts = (part.partition("=") for stem in stems for part in stem.split("@")[1:])
    asked = (_number(text) for key, _, text in parts if key == "threshold")
    return [threshold for threshold in asked if math.isfinite(threshold)]


def values(reading: Reading, names: Iterable[str], warn: bool = True) -> dict[str, PerClass]:
    return {name: named(name, reading.settings.task.form).of(reading, warn) for name in names}
