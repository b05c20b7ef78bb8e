"""What a page says of each class beside its findings: its bounds, and what it is taken for."""

import numpy as np

from streammetrics.accumulators.base import look
from streammetrics.accumulators.mergeable import settings_of
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.analysis.findings import Findings
from streammetrics.inputs.names import printable
from streammetrics.readouts.catalog import BOUNDED
from streammetrics.report.shapes import Matrix
from streammetrics.runtime.aliases import Array, Ints, Json

_MOST_MISTAKES = 5


def _commonest(owner: Ints, other: Ints, counts: Array, width: int) -> list[list[list[float]]]:
    """Per class, [other class, count] of its largest pairs."""
    order = np.lexsort((-counts, owner))
    rank = np.arange(len(order)) - owner[order].searchsorted(owner[order])
    found: list[list[list[float]]] = [[] for _ in range(width)]
    kept = order[rank < _MOST_MISTAKES]
    for position, *pair in zip(*(a[kept].tolist() for a in (owner, other, counts)), strict=True):
        found[position].append(pair)
    return found


def classes(total: PerClassMetrics, rows: list[Findings]) -> Json:
    task, rows = settings_of(total).task, [row | {"name": printable(row["name"])} for row in rows]
    for name in BOUNDED if task.curves and not total.is_exact else ():
        lows, highs = getattr(total, f"{name}_bounds")(None)
        for row, low, high in zip(rows, lows.tolist(), highs.tolist(), strict=True):
            row |= {f"{name}_low": low, f"{name}_high": high}
    if not task.exclusive:
        return {"classes": rows}
    pairs, points = look(total, lambda reading: (reading.pairs, reading.confusion))
    true, predicted, counts = (each[pairs.true != pairs.predicted] for each in pairs[:3])
    columns = {
        "taken_for": _commonest(true, predicted, counts, task.width),
        "taken_from": _commonest(predicted, true, counts, task.width),
        **{name: getattr(points, name).tolist() for name in ("tp", "fp", "fn", "tn")},
    }
    for position, row in enumerate(rows):
        row |= {name: column[position] for name, column in columns.items()}
    matrix = Matrix.of(pairs)
    return {"classes": rows, "matrix": {k: v.tolist() for k, v in matrix._asdict().items()}}
