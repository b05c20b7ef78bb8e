"""One stream's metrics, split by a key."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar, cast

from streammetrics.accumulators import segment_means
from streammetrics.accumulators.base import Statistic, read
from streammetrics.accumulators.mergeable import (
    Mergeable,
    add_batch,
    holder_of,
    part_of,
    state_of,
    took_one,
)
from streammetrics.inputs.keys import is_plain
from streammetrics.inputs.names import plain
from streammetrics.readouts import naming
from streammetrics.runtime.aliases import Labels, Numbers, Times
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.state import State
from streammetrics.stores.tally import Tally

_Part = TypeVar("_Part", bound=Mergeable)


class Segments(Mergeable, Generic[_Part], stored_as="segments"):
    """An accumulator, Window or Decay per key. Each takes memory only for its own scores.

    A null key is the segment None. Keys after the first `max_segments` fold into `overflow`, with
    a warning, so the total stays exact. A key whose window has emptied gives up its place to a new
    one. Reads return copies.

    Args:
        template: The accumulator, Window or Decay whose settings to use.
        max_segments: The most keys that get a segment of their own.
        names: What the parts of a key are called; each gets its own label in Prometheus. With
            several, a key is a tuple of that length.

    >>> from streammetrics import BinaryMetrics
    >>> g = Segments(BinaryMetrics())
    >>> g.update([0, 1, 0, 1], [0.2, 0.8, 0.6, 0.4], key=["de", "de", "fr", "fr"])
    >>> g["de"].roc_auc(), g["fr"].roc_auc(), g.total().roc_auc()
    (1.0, 0.0, 0.75)
    """

    def __init__(
        self, template: _Part, max_segments: int = 1000, *, names: Iterable[str] | None = None
    ) -> None:
        if not isinstance(template, Mergeable) or isinstance(template, Segments):
            raise TypeError(
                f"template must be an accumulator, a Window or a Decay; got {template!r:.100}. "
                "To split by two things, use tuples as keys"
            )
        super().__init__(Segmented.of(state_of(template.empty()), max_segments, names), template)

    @property
    def _parts(self) -> Segmented:
        return cast(Segmented, state_of(self))

    def _handed_out(self, state: State) -> _Part:
        return cast(_Part, part_of(self, state))

    @property
    def max_segments(self) -> int:
        """The most keys that get a segment of their own."""
        return self._parts.max_segments

    @property
    def names(self) -> tuple[str, ...] | None:
        """What each part of a key is called, if that was given."""
        return holder_of(self).contents.key_parts  # type: ignore[union-attr]

    def update(
        self,
        y_true: Labels,
        y_score: Numbers | None = None,
        *,
        key: Labels | Mapping[str, Labels],
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
        time: Times | None = None,
    ) -> None:
        """Count a batch. A bad one raises ValueError and changes nothing.

        Args:
            y_true: As for the template. For a `ScoreHistogram`, give the scores here.
            y_score: As for the template.
            key: One key, or one per row. With `names`, also a dict or a frame of those columns.
            sample_weight: As for the template.
            mask: As for the template.
            time: For a Window or a Decay, as in its `update`.

        >>> from streammetrics import BinaryMetrics
        >>> g = Segments(BinaryMetrics(), names=["country", "os"])
        >>> g.update([0, 1], [0.2, 0.8], key={"country": ["de", "fr"], "os": "ios"})
        >>> g.names, g.keys()
        (('country', 'os'), [('de', 'ios'), ('fr', 'ios')])
        """
        single = sample_weight is None and mask is None and is_plain(key, self.names)
        if not (single and took_one(self, y_true, y_score, time, key)):
            add_batch(self, y_true, y_score, sample_weight, mask, time, key)

    def load_state_dict(self, state: Mapping[str, bytes]) -> None:
        """Replace the rows and `thresholds` with those of `state`, a `state_dict` that merges."""
        names = self.names
        super().load_state_dict(state)
        holder_of(self).change(lambda parts: parts.named(parts.key_parts or names))

    def keys(self) -> list[Hashable]:
        """The keys in sorted order, with None last."""
        return list(self._parts.by_key())

    def items(self) -> Iterator[tuple[Hashable, _Part]]:
        """Yield each key with a copy of its segment, all as of one moment."""
        return ((key, self._handed_out(part)) for key, part in self._parts.by_key().items())

    def __getitem__(self, key: Hashable) -> _Part:
        """A copy of the segment of `key`. KeyError if it has none."""
        if (part := self._parts.get(plain(key, "key"))) is None:
            raise KeyError(key)
        return self._handed_out(part)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.keys())

    def __contains__(self, key: object) -> bool:
        return self._parts.get(plain(key, "key")) is not None

    def __len__(self) -> int:
        return self._parts.size

    @property
    def overflow(self) -> _Part:
        """The rows of all keys that found no room.

        >>> from streammetrics import BinaryMetrics
        >>> g = Segments(BinaryMetrics(), max_segments=1)
        >>> g.update([0, 1, 1], [0.2, 0.8, 0.6], key=["de", "de", "fr"])
        >>> g.max_segments, dict(g.items()), g.overflow.count
        (1, {'de': <BinaryMetrics of 2 rows>}, 1)
        """
        return self._handed_out(self._parts.overflow)

    def total(self) -> _Part:
        """All rows, `overflow` included."""
        return self._handed_out(self._parts.total())

    def mean(self, statistic: Statistic = "roc_auc", weights: str = "rows") -> float:
        """Average a read-out over the segments where it is defined, as for per-user AUC (GAUC).

        Overflowed rows belong to no segment, so any raise ValueError.

        Args:
            statistic: A read-out's name, or a function of an accumulator that returns a number.
            weights: Each segment weighs as its "rows" or its "positives" do, or "equal".

        >>> from streammetrics import BinaryMetrics
        >>> g = Segments(BinaryMetrics())
        >>> g.update([0, 1, 1, 0, 1, 1], [0.2, 0.8, 0.7, 0.6, 0.4, 0.5], key=[1, 1, 1, 2, 2, 3])
        >>> g.mean("roc_auc"), g.mean("roc_auc", weights="equal")
        (0.6, 0.5)
        """
        if weights not in segment_means.WEIGHTS:
            raise ValueError(f"weights must be 'rows', 'equal' or 'positives'; got {weights!r}")
        holder = holder_of(self)
        if holder.tolerance is not None or not holder.task.labelled:
            raise TypeError("mean needs Segments of an accumulator; view() each window instead")
        readout = None if callable(statistic) else naming.named(statistic, holder.task.form)
        at_once = readout is not None and segment_means.reads_side_by_side(readout, holder.task)
        if at_once:
            with holder.lock:
                state, (waiting, _) = cast(Segmented, holder.contents), holder.buffer.waiting()
            if len(waiting) == 1 and (
                found := segment_means.of_buffered(str(statistic), state, waiting[0])
            ):
                return segment_means.mean_of([found], weights, readout)
        parts, small, large = self._parts, list[Tally](), list[Tally]()
        if parts.overflow.rows:
            raise ValueError(
                f"{parts.overflow.rows:,} rows found no segment and would be left out; count again "
                f"with max_segments above {parts.max_segments:,}"
            )
        for tally in cast(list[Tally], parts.by_key().values()):
            (small if at_once and tally.surely_exact else large).append(tally)
        figures = [segment_means.one_by_one(large, lambda t: read(part_of(self, t), statistic))]
        figures += segment_means.of_exact(str(statistic), small)
        return segment_means.mean_of(figures, weights, readout)
