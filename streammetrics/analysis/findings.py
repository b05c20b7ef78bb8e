"""What there is to say about one part, or about all of a model's rows, as plain data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from streammetrics.accumulators import summary
from streammetrics.accumulators.base import confusion_of
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.analysis.breakdown import Part, as_text
from streammetrics.analysis.figures import Figures, has_interval
from streammetrics.inputs.tasks import Task
from streammetrics.readouts import catalog, intervals, naming, operating
from streammetrics.readouts.confusion import Confusion
from streammetrics.readouts.figure import LEVEL
from streammetrics.readouts.weights import counts_rows
from streammetrics.runtime.aliases import Json

Findings = Json

SCORE_ENDS = ("roc_auc_score_low", "roc_auc_score_high")
_MANY_CLASSES = 100
_LIFT_GROUPS = 10
_RANGED_IN_THE_TOTAL = ("average_precision", "accuracy", "precision", "recall", "f1")


class Search(NamedTuple):
    """The arguments of `best_threshold`."""

    metric: str
    min_precision: float | None = None
    min_recall: float | None = None


def affordable(task: Task, names: Sequence[str]) -> list[str]:
    """Those that apply. Of very many classes, average precision's interval takes too long."""
    slow = "average_precision" if task.width > _MANY_CLASSES else None
    return [name for name in names if name in catalog.names_for(task.form) and name != slow]


def headlines(figures: Figures) -> Findings:
    return figures.values(catalog.names_for(figures.task.form, "headline"))


def details(figures: Figures) -> Findings:
    """The catalog's details, less the calibration of scores that are no probabilities."""
    return figures.values(filter(figures.figure, catalog.names_for(figures.task.form, "detail")))


def by_class(figures: Figures) -> list[Findings]:
    rows = summary.by_class(figures.reading)
    names = as_text([row["name"] for row in rows])
    return [row | {"name": name} for row, name in zip(rows, names, strict=True)]


def of_part(figures: Figures, asked: Sequence[str] = (), ranged: Sequence[str] = ()) -> Findings:
    """The headlines and those `asked` for, with intervals for the main ones and those `ranged`."""
    task = figures.task
    main = ["roc_auc"] * (task.curves and task.labelled) + ["accuracy"] * task.exclusive
    stems = [end[0] for name in asked if (end := naming.end_in(name))]
    names = list(filter(has_interval, dict.fromkeys([*main, *ranged, *stems])))
    ranges, exact = figures.intervals(names), not figures.reading.tally.store.level
    found = headlines(figures) | figures.values(asked) | {"exact": exact, "intervals": ranges}
    for name in () if exact else (*names, *filter(has_interval, asked)):
        if figures.figure(name):
            found[f"{name}_low"], found[f"{name}_high"] = figures.bounds(name)
    return found | (_of_binary(figures, found) if task.form == "binary" else {})


def _of_binary(figures: Figures, found: Findings) -> Findings:
    reading, independent = figures.reading, figures.independent
    sample, point = counts_rows(reading.tally), reading.confusion
    undefined = (math.nan, math.nan) if sample else None
    ends = found["intervals"]["roc_auc"] or undefined
    delong = intervals.delong(reading.auc_sample, LEVEL) if sample and independent else None
    own = {
        "positives": point.tp + point.fn,
        "roc_auc_interval": delong,
        "roc_auc_score_interval": ends,
    }
    known = dict(zip(SCORE_ENDS, ends or (math.nan, math.nan), strict=True))
    # At another level, these ends hold only for independent rows.
    replaced = (name for name in found if name.partition("@")[0] in known)
    return own | {
        name: known.get(name, found[name] if independent else math.nan) for name in replaced
    }


def of_total(
    figures: Figures,
    asked: Sequence[str] = (),
    ranged: Sequence[str] = (),
    search: Search | None = None,
) -> Findings:
    """As `of_part`, with the details, the classes, and the best threshold of any `search`."""
    task, total = figures.task, figures.part.rows
    more = ("gini", "ks", *SCORE_ENDS) if task.form == "binary" else ()
    own = of_part(figures, [*asked, *more], [*affordable(task, _RANGED_IN_THE_TOTAL), *ranged])
    found = headlines(figures) | details(figures) | own
    found["kind"] = task.name
    found |= {"metrics": list(asked)} if asked else {}
    found |= {"search": search._asdict()} if search and task.curves and task.labelled else {}
    if isinstance(total, BinaryMetrics):
        found |= {"confusion": _point(confusion_of(figures.reading)), "lift_table": _lift(figures)}
        found |= {"best": _point(total.best_threshold(*search))} if search else {}
    elif isinstance(total, PerClassMetrics):
        found["classes"] = rows = by_class(figures)
        if math.isnan(found.get("threshold", 0)):  # Each label has its own.
            found["thresholds"] = figures.reading.thresholds
            for row, threshold in zip(rows, found["thresholds"], strict=True):
                row["threshold"] = threshold
        for row, name in zip(rows, task.columns or (), strict=True):
            alone = total[name] if task.curves else None
            row["intervals"] = (
                Figures(Part(alone)).intervals(["roc_auc"]) if alone and figures.independent else {}
            )
            if search and alone:
                row["best"] = _point(alone.best_threshold(*search))
    return found


def _point(point: Confusion | None) -> Findings | None:
    names = ("threshold", "tp", "fp", "fn", "tn", "precision", "recall", "fpr", "f1", "uncertain")
    return {name: getattr(point, name) for name in names} if point else None


def _lift(figures: Figures) -> list[Findings]:
    if not figures.part.rows.count:
        return []
    table = operating.lift_table(figures.reading.histogram, _LIFT_GROUPS)
    columns = {name: values.tolist() for name, values in table._asdict().items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def finite(value: object) -> object:
    """Replace what strict JSON cannot hold: NaN by null, infinities by the largest floats."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.nextafter(value, 0)
    return value
