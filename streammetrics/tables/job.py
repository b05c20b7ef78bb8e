"""What Dask and Spark share: from partitions' columns to accumulators, and on to a result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from streammetrics.accumulators.base import Metrics
from streammetrics.accumulators.holder import Origins
from streammetrics.accumulators.mergeable import Mergeable, holder_of, settings_of
from streammetrics.accumulators.segments import Segments
from streammetrics.aliases import Array, Labels
from streammetrics.inputs import slips
from streammetrics.inputs.arrays import Foreign, as_array
from streammetrics.inputs.batch import check_name_order
from streammetrics.inputs.names import is_missing

Columns = str | Sequence[str]
# An accumulator or Segments, or a dict of them, as the arguments of `accumulate` decide.
Result = Any
_Batch = Callable[[str], Labels]


def _names(columns: Columns | None) -> list[str]:
    if columns is None:
        return []
    return list(columns) if isinstance(columns, list | tuple) else [cast(str, columns)]


@dataclass
class Job:
    template: Metrics
    label: Columns
    score: Columns | Mapping[str, Columns]
    weight: str | None
    by: Columns | None
    max_segments: int

    def __post_init__(self) -> None:
        if not isinstance(self.template, Metrics):
            raise TypeError(
                f"template must be BinaryMetrics, MulticlassMetrics or MultilabelMetrics; got "
                f"{self.template!r:.100}. For segments, pass by="
            )
        self._task, self.template = settings_of(self.template).task, self.template.empty()
        self._blank = (
            self.template if self.by is None else Segments(self.template, self.max_segments)
        )
        named = self.score if isinstance(self.score, Mapping) else {"": self.score}
        self._scores = [_names(columns) for columns in named.values()]
        if not self._scores or not all(self._scores):
            raise ValueError("score must name at least one column")
        for names in self._scores:
            check_name_order(self._task, tuple(names), "score")
        check_name_order(self._task, tuple(_names(self.label)), "label")

    def columns(self, available: Iterable[str]) -> list[str]:
        """Return the columns to read, or name those that are missing."""
        groups = [*map(_names, (self.label, self.weight, self.by)), *self._scores]
        wanted, found = list(dict.fromkeys(name for g in groups for name in g)), list(available)
        if missing := [name for name in wanted if name not in found]:
            raise ValueError(f"the frame has no column {missing[0]!r}; it has {found!r:.500}")
        return wanted

    def accumulate(self, batches: Iterable[_Batch]) -> list[Mergeable]:
        """Each batch is a function from a column's name to its values."""
        models = [self._blank.empty() for _ in self._scores]
        for column in batches:
            weights = (
                None if self.weight is None else as_array(column(self.weight), "sample_weight")
            )
            keys = [column(name) for name in _names(self.by)]
            key = keys[0] if len(keys) == 1 else list(zip(*map(_values, keys), strict=True))
            labels = self._matrix(column, _names(self.label), self._task.by_entry)
            for model, names in zip(models, self._scores, strict=True):
                scores = self._matrix(column, names, bool(self._task.columns))
                if not self._task.columns and scores.shape[1:] == (2,) and len(names) == 1:
                    slips.check_second_column(self._task.said, scores)
                    scores = scores[:, 1]  # A classifier's (negative, positive) vector.
                try:
                    if isinstance(model, Segments):
                        model.update(labels, scores, sample_weight=weights, key=key)
                    else:
                        model.update(labels, scores, sample_weight=weights)
                except ValueError as error:
                    where = f"in a batch with y_true={self.label!r} and y_score={names!r:.200}"
                    raise ValueError(f"{where}: {error}") from None
        return list(models)

    def _matrix(self, column: _Batch, names: list[str], wide: bool) -> Array:
        arrays = [as_array(column(name), repr(name)) for name in names]
        if len(arrays) > 1:
            return np.column_stack(arrays)
        if wide and arrays[0].ndim == 1 and all(map(is_missing, arrays[0])):
            return np.full((len(arrays[0]), self._task.width), np.nan)  # Only null arrays.
        return arrays[0]

    def result(self, models: list[Mergeable] | None) -> Result:
        models = models or self.accumulate([])
        for model in models:
            if isinstance(model, Segments) and (model.overflow.count or model.overflow.skipped):
                raise ValueError(
                    f"by={self.by!r} has more than {self.max_segments:,} distinct values; raise "
                    "max_segments"
                )
            holder_of(model).origins = Origins()  # These rows are new, though they came as shards.
        if isinstance(self.score, Mapping):
            return dict(zip(self.score, models, strict=True))
        return models[0]


def _values(column: Foreign) -> list[object]:
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def merge_partials(partials: Iterable[list[Mergeable]]) -> list[Mergeable] | None:
    """Add up partitions' models one at a time. The inputs stay as they are, for retries."""
    totals = None
    for models in partials:
        if totals is None:
            totals = [model.copy() for model in models]
        else:
            for total, model in zip(totals, models, strict=True):
                total += model
    return totals
