"""Evaluate a Dask DataFrame where its partitions lie."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from streammetrics.accumulators.base import Metrics
from streammetrics.accumulators.stored import from_bytes
from streammetrics.extras import needs_extra
from streammetrics.tables.job import Columns, Job, Result, merge_partials

with needs_extra("dask"):
    import dask

if TYPE_CHECKING:
    import pandas

__all__ = ["accumulate"]

_FAN_IN = 8


def accumulate(
    frame: "dask.dataframe.DataFrame",
    template: Metrics,
    *,
    label: Columns,
    score: Columns | Mapping[str, Columns],
    weight: str | None = None,
    by: Columns | None = None,
    max_segments: int = 1000,
) -> Result:
    """Return an accumulator, with `template`'s settings, of all the frame's rows.

    `label` and `score` each name a column, a list of columns, or one column of arrays. With `by`
    the result is Segments. With ``score={name: column}`` it is a dict of results, from one pass.
    """
    job = Job(template, label, score, weight, by, max_segments)
    partitions = frame[job.columns(frame.columns)].to_delayed()
    shared_job = dask.delayed(job, traverse=False)
    level = [dask.delayed(_accumulate_partition)(shared_job, part) for part in partitions]
    while len(level) > 1:
        groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [dask.delayed(_merge)(*group) for group in groups]
    return job.result([from_bytes(shard) for shard in level[0].compute()] if level else None)


def _accumulate_partition(job: Job, partition: "pandas.DataFrame") -> list[bytes]:
    try:
        models = job.accumulate([partition.__getitem__] if len(partition) else [])
    except ValueError as error:
        lists = " Dask turns lists into text unless dataframe.convert-string is off."
        where = f"in the partition that starts at index {partition.index[0]!r}"
        hint = lists if "is str '[" in str(error) else ""
        raise ValueError(f"{where}, {error}.{hint}") from None
    return [model.to_bytes() for model in models]


def _merge(*partials: list[bytes]) -> list[bytes]:
    models = merge_partials([from_bytes(shard) for shard in shards] for shards in partials)
    return [model.to_bytes() for model in models or []]
