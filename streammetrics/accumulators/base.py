"""An accumulator: one tally under one set of settings."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from streammetrics.accumulators.mergeable import SCORES_PER_CHUNK, Mergeable
from streammetrics.accumulators.summary import Summary
from streammetrics.inputs.arrays import Array
from streammetrics.inputs.batch import Batch
from streammetrics.inputs.checking import checked_chunks
from streammetrics.inputs.settings import Settings
from streammetrics.shards.records import Records, require
from streammetrics.stores.rows import Rows, count_whole, encode
from streammetrics.stores.tally import Tally

_ROWS_PER_CHUNK = 1 << 15


def single_cell(settings: Settings, label: Any, score: Any) -> int | None:
    """The cell of one plain row, or None where the row needs the general path's checks."""
    if settings.kind != "binary":
        if settings.kind != "scores" or settings.columns or score is not None:
            return None
        label, score = 0, label
    if isinstance(score, float) and score == score:
        try:
            return settings.sides[label] + bisect_right(settings.bins._edge_list, score)
        except (KeyError, TypeError):
            pass
    return None


class Accumulator(Mergeable):
    _tally: Tally

    def __init__(self, settings: Settings) -> None:
        self._start(settings)
        self._tally.make_dense()  # Untouched pages cost nothing, and `nbytes` is fixed from now.
        self._publish()

    @classmethod
    def _of(cls, tally: Tally) -> Self:
        accumulator = object.__new__(cls)
        accumulator._start(tally.settings)
        accumulator._tally = tally
        return accumulator

    @classmethod
    def _build(cls, settings: Settings, parameters: dict[str, Any]) -> Self:
        require(settings.kind == cls._stored_as, "its settings are of another kind")
        return cls._of(Tally(settings))

    def _clear(self) -> None:
        self._tally = Tally(self._settings)

    def _copy(self) -> Self:
        return self._of(self._tally.copy())

    def _absorb(self, other: Self) -> None:
        self._tally.merge(other._tally)

    def _remove(self, earlier: Self) -> None:
        self._tally = self._tally.without(earlier._tally)

    def _retune(self, settings: Settings) -> None:
        self._settings, self._tally = settings, self._tally.retuned(settings)

    def _tallies(self) -> Iterator[Tally]:
        yield self._tally

    def _restore(self, structure: Any, records: Records) -> None:
        self._tally = records.next_tally(self._settings)

    def _receive(self, rows: Rows, key_names: list[Any] | None = None) -> None:
        rows.add_to(self._tally)

    def _receive_one(self, cell: int, time: Any) -> bool:
        if time is None:
            self._tally.add_one(cell)
        return time is None

    def _add_batch(self, batch: Batch) -> None:
        with self._lock:
            settings, tally = self._settings, self._tally
            tally.make_dense()
            scores = min(SCORES_PER_CHUNK, _ROWS_PER_CHUNK * settings.width)
            for chunk in checked_chunks(settings, batch, scores):
                if chunk.kept is None:
                    count_whole(tally, chunk)
                else:
                    encode(settings, chunk).add_to(tally)

    def empty(self) -> Self:
        """Return an accumulator with the same settings and no rows."""
        blank = super().empty()
        blank._tally.make_dense()
        return blank

    def reset(self) -> None:
        """Forget all rows."""
        with self._lock:
            super().reset()
            self._tally.make_dense()

    def _histograms(self) -> Array:
        """Counts shaped (columns, 2, bins). They may be live: hold the lock while reading."""
        settings = self._settings
        return self._tally.array()[: settings.histogram_cells].reshape(settings.width, 2, -1)

    def _in_rank_order(self) -> Array:
        """As `_histograms`, but free to leave out empty bins, which no ranking depends on."""
        settings = self._settings
        if self._tally.dense is not None or self._tally.nbytes > settings.histogram_cells // 2:
            return self._histograms()
        cells, values = self._tally.entries(0, settings.histogram_cells)
        run, bins = np.divmod(cells, len(settings.bins))
        first_cell = run // 2 * len(settings.bins)
        occupied, place = np.unique(first_cell + bins, return_inverse=True)
        place -= np.searchsorted(occupied, first_cell)
        counts = np.zeros((settings.width, 2, place.max(initial=0) + 1), values.dtype)
        counts[run // 2, run % 2, place] = values
        return counts

    def _column(self, name: Any, kind: str) -> Tally:
        with self._lock:
            settings, tally = self._settings, self._tally
            position, length = settings.position(name), 2 * len(settings.bins)
            cells, values = tally.entries(position * length, (position + 1) * length)
            column = tally.holding(settings.one_column(kind), cells - position * length, values)
            if settings.kind == "multilabel":
                left_out = settings.histogram_cells + position
                column.rows -= int(tally.entries(left_out, left_out + 1)[1].sum())
            return column


class Metrics(Accumulator):
    """An accumulator of labelled rows."""

    @abstractmethod
    def compute(self) -> dict[str, Any]:
        """Return the headline metrics as a flat dict of plain numbers, for loggers."""

    @abstractmethod
    def summary(self) -> Summary:
        """Return a readable table. Notebooks show it as HTML."""

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


Statistic = str | Callable[[Any], Any]


def read(metrics: Any, statistic: Statistic) -> float:
    """Evaluate a function of an accumulator, or a read-out by name."""
    if callable(statistic):
        return float(statistic(metrics))
    if statistic not in metrics._READOUTS:
        raise ValueError(
            f"{statistic!r} is not a read-out of {type(metrics).__name__}. Give a function of the "
            f"accumulator, or one of {', '.join(metrics._READOUTS)}"
        )
    if hasattr(metrics, statistic):
        found = getattr(metrics, statistic)
        return float(found() if callable(found) else found)
    name, _, end = statistic.rpartition("_")
    if end in ("low", "high"):
        return float(getattr(metrics, f"{name}_bounds")()[end == "high"])
    if statistic in ("threshold", "prevalence"):
        return float(metrics.compute()[statistic])
    return float(getattr(metrics.confusion(), statistic))
