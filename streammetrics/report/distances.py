"""The figures of drift: of each column, and of all of them together."""

import numpy as np

from streammetrics.accumulators.base import Accumulator
from streammetrics.monitor.drift import bounded_drift
from streammetrics.readouts.drift import least
from streammetrics.runtime.aliases import Json

FIGURES = ("psi", "ks", "ks_high", "jensen_shannon", "p_value")


def by_column(reference: Accumulator, current: Accumulator) -> list[Json]:
    found, most = bounded_drift(reference, current)
    rows = np.column_stack([found.psi, found.ks, most, found.jensen_shannon, found.p_value])
    return [dict(zip(FIGURES, row, strict=True)) for row in rows.tolist()]


def worst(columns: list[Json]) -> Json:
    """Each figure is that of the column that has moved most, among those that have rows."""
    values = {name: np.array([column[name] for column in columns]) for name in FIGURES}
    sizes = {name: float(np.fmax.reduce(each)) for name, each in values.items()}
    return sizes | {"p_value": least(values["p_value"])}
