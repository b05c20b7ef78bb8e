"""Evaluate a Dask DataFrame where its partitions lie."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.runtime.extras import needs_extra
from streammetrics.tables.counts import Counts, total_of
from streammetrics.tables.formats.columns import Header, Wanted
from streammetrics.tables.options import Names

with needs_extra("dask"):
    import dask

    from streammetrics.tables.accumulating import Result, accumulated
    from streammetrics.tables.evaluating import Table
    from streammetrics.tables.formats.frames import frame_blocks, roots

if TYPE_CHECKING:
    import pandas

__all__ = ["accumulate"]

_Count = Callable[[Table], Counts | None]
_FAN_IN = 8


def accumulate(
    frame: dask.dataframe.DataFrame,
    template: Mergeable,
    *,
    label: Names = None,
    score: Names | Mapping[str, Names],
    weight: str | None = None,
    by: Names = None,
    max_segments: int = 1000,
    time: str | None = None,
) -> Result:
    """Return an object like `template` that holds all the frame's rows.

    Each partition is counted where it lies, so the workers need streammetrics installed.

    Args:
        frame: The rows.
        template: An accumulator, ScoreHistogram, Window or Decay, whose settings are used.
        label: A column, a list of columns, or a column of arrays. None for a ScoreHistogram.
        score: The same, or ``{model: columns}`` for several models in one pass.
        weight: The column of weights.
        by: Columns to segment by.
        max_segments: More than this many raise ValueError.
        time: The column of times, for a Window or a Decay.

    Returns:
        That object, or Segments of it with `by`. For several models, a dict of those.

    >>> import dask.dataframe
    >>> from streammetrics import BinaryMetrics
    >>> rows = {"y": [0, 0, 1, 1], "p": [0.1, 0.4, 0.35, 0.8]}
    >>> frame = dask.dataframe.from_dict(rows, npartitions=2)
    >>> accumulate(frame, BinaryMetrics(), label="y", score="p").roc_auc()
    0.75
    """
    engine = partial(count_frame, frame)
    return accumulated(engine, template, label, score, weight, by, max_segments, time)


def count_frame(frame: dask.dataframe.DataFrame, wanted: Wanted, count: _Count) -> Counts | None:
    """Have each partition counted where it lies, and add the counts up."""
    if frame.index.name in wanted.names and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    places = Header(list(map(str, frame.columns))).locate(wanted)
    partitions = frame[[frame.columns[at] for at in roots(places)]].to_delayed()
    # In a list, since Dask would take a bare function for one to call.
    shared = dask.delayed([count], traverse=False)
    level = [dask.delayed(_count)(shared, part, number) for number, part in enumerate(partitions)]
    while len(level) > 1:
        groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [dask.delayed(total_of)(group) for group in groups]
    return level[0].compute() if level else None


def _count(count: list[_Count], partition: pandas.DataFrame, number: int) -> Counts | None:
    return count[0](Table(f"partition {number}", partial(frame_blocks, partition)))
