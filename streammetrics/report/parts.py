"""Any state, taken apart into plain accumulators: its total, segments and periods."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, cast

import numpy as np

from streammetrics.accumulators.base import Accumulator, quiet
from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.accumulators.segments import Segments
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.monitor.timed import Timed
from streammetrics.monitor.window import Window
from streammetrics.stores.tally import Tally
from streammetrics.tables.bands import in_order

Reportable = Mergeable | LabelJoin[Mergeable]
Periods = Sequence[tuple[float, Accumulator]]
# () for the total, ("segment", name) or ("period", start).
Place = tuple[Hashable, ...]


class Parts(NamedTuple):
    """A state as plain accumulators."""

    total: Accumulator
    segments: list[tuple[str, Accumulator]]
    overflow: Accumulator | None  # None without segments.
    periods: Periods
    skipped: int
    dropped: int | None  # None without a window.
    notes: tuple[str, ...] = ()
    keys: Sequence[Hashable] = ()  # Of the segments.
    segment_periods: Mapping[str, Periods] = MappingProxyType({})
    step: float | None = None  # The seconds in a period, where all are equally long.
    months: int = 0  # Those in a period, where they are not.
    cluster: str | None = None  # The column whose rows are not independent.
    buckets: Mapping[Place, Sequence[Tally]] = MappingProxyType({})

    def end_of(self, start: float) -> float:
        """The end of the period that starts then."""
        if self.step is not None:
            return start + self.step
        month = np.datetime64(int(start), "s").astype("M8[M]")
        return float((month + self.months).astype("M8[s]").astype(np.int64))


def as_text(names: list[Hashable], crossed: bool = False) -> list[str]:
    """Distinct text for distinct names, such as 1 and "1". `crossed` spells a tuple as a, b."""

    def text(name: Hashable) -> str:
        if crossed and isinstance(name, tuple):
            return ", ".join(map(text, name))
        return "(missing)" if name is None else str(name)

    texts = list(map(text, names))
    uses = Counter(texts)
    return [repr(n) if uses[text] > 1 else text for n, text in zip(names, texts, strict=True)]


def counted_in(source: Reportable) -> Mergeable:
    """The object that holds the rows, which for a `LabelJoin` is its target."""
    state = source.target if isinstance(source, LabelJoin) else source
    if not isinstance(state, Mergeable):
        raise TypeError(f"expected an accumulator, Window, Decay or Segments; got {state!r:.100}")
    return state


def view_of(part: Mergeable, now: float | None) -> Accumulator:
    return cast(Accumulator, part.view(now) if isinstance(part, Timed) else part)


def unfold(
    source: Reportable, live: bool = False, periods: bool = True, whole: Mergeable | None = None
) -> Parts:
    """View windows and decays as of the clock if `live`, and else as of their newest row.

    `whole` is the total of the segments, if that is at hand.
    """
    state = counted_in(source).copy()
    whole = whole or (state.total() if isinstance(state, Segments) else state)
    now = whole.newest if isinstance(whole, Timed) and not live else None
    # Findings give wide bounds a note, in place of a warning.
    parts, split = Parts(quiet(view_of(whole, now)), [], None, [], state.skipped, None), {}
    if isinstance(state, Segments):
        by_key = dict(state.items())
        keys = sorted(by_key, key=in_order)
        names = as_text(keys, bool(state.names))
        split = {name: by_key[key] for name, key in zip(names, keys, strict=True)}
        segments = [(name, view_of(part, now)) for name, part in split.items()]
        parts = parts._replace(segments=segments, keys=keys, overflow=view_of(state.overflow, now))
    if not isinstance(whole, Window):
        return parts
    return parts._replace(
        dropped=whole.dropped,
        step=whole.step,
        periods=whole.history() if periods else [],
        segment_periods={name: part.history() for name, part in split.items() if periods},
    )
