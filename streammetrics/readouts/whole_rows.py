"""Multilabel read-outs that score each row over its labels, and take the mean of that."""

import math

import numpy as np

from streammetrics.readouts import intervals
from streammetrics.readouts.class_readings import MultilabelReading
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.figure import Readout
from streammetrics.runtime.aliases import Floats

RATES = ("precision", "recall", "f1", "iou")


def _values(reading: MultilabelReading, rate: str | None) -> tuple[Floats, Floats]:
    """Without a `rate`, 1 where all labels are right. Rows where it is undefined are left out."""
    point, rows, _ = reading.by_row
    values = getattr(point, rate) if rate else (point.fp + point.fn == 0) * 1.0
    return values[~np.isnan(values)], rows[~np.isnan(values)]


def line(name: str, title: str, rate: str | None) -> Readout:
    def mean(reading: MultilabelReading) -> float:
        values, rows = _values(reading, rate)
        return float(ratio(values @ rows, rows.sum()))

    def interval(reading: MultilabelReading, level: float) -> tuple[float, float]:
        """That of a share of as many rows as would vary as much. An unseen 0 and 1 add to that."""
        (values, weights), unit = _values(reading, rate), reading.by_row[2]
        if math.isnan(unit):
            return math.nan, math.nan
        every, rows = np.append(values, [0, 1]), np.append(weights / unit, [1, 1])
        centre, share = np.average(every, weights=rows), mean(reading)
        worth = (
            (rows.sum() - 2)
            * centre
            * (1 - centre)
            / np.average((every - centre) ** 2, weights=rows)
        )
        return intervals.of_share(share * worth, (1 - share) * worth, level)

    return Readout(
        name, title, mean, ("multilabel",), limits=(0.0, 1.0), interval=interval, of_rows=True
    )
