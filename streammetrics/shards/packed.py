"""Adding up many shards of many small tallies, again and again, when few of the tallies change.

A fleet's windows hold hundreds of thousands of tallies, too many to build one by one. So a shard is
read into a state that holds a `Packed` in place of each tally. Such states merge as any do, which
only notes what belongs together, and `Sums` then counts each pile that it has not seen before.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from streammetrics.binning.levels import GRID, Layout
from streammetrics.inputs.settings import Settings
from streammetrics.runtime.aliases import Array, Json
from streammetrics.runtime.limits import check_rows
from streammetrics.shards import records
from streammetrics.shards.container import Arrays
from streammetrics.shards.flat import Extents, one_column_entries
from streammetrics.stores.cells import gathered
from streammetrics.stores.state import State, require
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally


class _Form(NamedTuple):
    """How to read a run of entries."""

    dtype: "np.dtype[np.void]"
    level: int
    flags: int


class Pile:
    """Stands for the sum of its parts, with as much of `Tally` as merging a window needs."""

    __slots__ = ("parts", "rows", "skipped")

    def __init__(self, rows: int, skipped: int, parts: "tuple[Pile, ...]") -> None:
        self.rows, self.skipped, self.parts = rows, skipped, parts

    def merged(self, *others: "Pile") -> "Pile":
        rows, skipped = self.rows, self.skipped
        for other in others:
            rows, skipped = rows + other.rows, skipped + other.skipped
        return Pile(rows, skipped, (self, *others))


class Packed(Pile):
    """A tally of a shard: its entries and their form, or else a digest and the tally itself."""

    __slots__ = ("content", "data")

    def __init__(self, rows: int, skipped: int, data: bytes, content: _Form | Tally) -> None:
        self.rows, self.skipped, self.data, self.content = rows, skipped, data, content


def from_shard(header: Json, arrays: Arrays, earlier: State | None = None) -> State:
    """As `records.from_shard`, for windows. What is unchanged since `earlier` is shared with it."""
    blank = State.described(Settings.from_json(header["settings"]), header["object"])
    known: dict[bytes, Packed] = {}
    if earlier is not None and earlier.settings == blank.settings:
        known = {packed.data: packed for packed in cast(Iterable[Packed], earlier.tallies())}
    extents = Extents.of(arrays, blank.settings.task.width)
    waiting: Iterator[Packed] | None = None

    def next_tally(settings: Settings, layout: Layout) -> Tally:
        nonlocal waiting
        waiting = waiting or _all_packed(arrays, extents, settings, layout, known)
        packed = next(waiting, None)
        require(packed, "tallies end early")
        return cast(Tally, packed)

    state = blank.restored(header["state"], next_tally)
    require(not (next(waiting, None) if waiting else len(extents.heads)), "it has spare tallies")
    check_rows(state.rows)
    return state


def _all_packed(
    arrays: Arrays, extents: Extents, settings: Settings, layout: Layout, known: dict[bytes, Packed]
) -> Iterator[Packed]:
    entries = one_column_entries(arrays, extents, settings, layout)
    if entries is None:
        return _one_by_one(arrays, extents, settings, layout, known)
    return _sliced(entries, extents, known)


def _sliced(entries: Array, extents: Extents, known: dict[bytes, Packed]) -> Iterator[Packed]:
    whole, spans = entries.tobytes(), pairwise((extents.starts["gaps"] * entries.itemsize).tolist())
    kinds = list(zip(extents.levels.tolist(), extents.heads[:, 3].tolist(), strict=True))
    forms = {kind: _Form(entries.dtype, *kind) for kind in set(kinds)}
    counted = extents.heads[:, 1:3].tolist()
    for (start, stop), kind, (rows, skipped) in zip(spans, kinds, counted, strict=True):
        data, form = whole[start:stop], forms[kind]
        old = known.get(data)
        same = old and old.rows == rows and old.skipped == skipped and old.content == form
        yield old if old and same else Packed(rows, skipped, data, form)


def _one_by_one(
    arrays: Arrays, extents: Extents, settings: Settings, layout: Layout, known: dict[bytes, Packed]
) -> Iterator[Packed]:
    for own in extents.split(arrays):
        digest = hashlib.blake2b(digest_size=16)
        for array in own.values():
            digest.update(b"%d%b:%b" % (len(array), array.dtype.str.encode(), array.tobytes()))
        if (packed := known.get(data := digest.digest())) is None:
            tally = records.one_tally(own, settings, layout)
            packed = Packed(tally.rows, tally.skipped, data, tally)
        yield packed


class Sums:
    """Turns piles into tallies. It remembers those of this round and the last."""

    def __init__(self) -> None:
        self._last: dict[tuple[object, ...], Tally] = {}
        self._current: dict[tuple[object, ...], Tally] = {}

    def next_round(self) -> None:
        self._last, self._current = self._current, {}

    def counted(self, state: State) -> State:
        """Return an ordinary state for one of piles."""
        piles = cast(Iterator[Pile], state.tallies())

        def next_tally(settings: Settings, layout: Layout) -> Tally:
            members = _members(next(piles))
            key = layout, *members
            tally = self._last.pop(key, None) or _sum(members, settings, layout)
            self._current[key] = tally
            return tally.retuned(settings, layout)

        return state.blank().restored(cast(Json, state.structure()), next_tally)


def _members(pile: Pile) -> list[Packed]:
    found, waiting = [], [pile]
    while waiting:
        if isinstance(top := waiting.pop(), Packed):
            found.append(top)
        else:
            waiting += top.parts
    return found


def _sum(members: list[Packed], settings: Settings, layout: Layout) -> Tally:
    tallies, by_form = [], defaultdict(list)
    for packed in members:
        if isinstance(packed.content, Tally):
            tallies.append(packed.content)
        else:
            by_form[packed.content].append(packed)
    tallies += [_of_one_form(form, some, settings, layout) for form, some in by_form.items()]
    return tallies[0].merged(*tallies[1:]) if len(tallies) > 1 else tallies[0]


def _of_one_form(form: _Form, members: list[Packed], settings: Settings, layout: Layout) -> Tally:
    tally = Tally.empty(settings, layout)
    tally.rows, tally.skipped = sum(m.rows for m in members), sum(m.skipped for m in members)
    check_rows(max(tally.rows, tally.skipped))
    tally.weighted = bool(form.flags & records.WEIGHTED)
    tally.rescaled = bool(form.flags & records.RESCALED)
    entries = np.frombuffer(b"".join([packed.data for packed in members]), form.dtype)
    amounts = entries["amount"].astype(np.float64 if tally.weighted else np.int64)
    positives = amounts * entries["positive"]
    key_range = layout.edges.bins if form.level == GRID else None
    keys = entries["key"].astype(np.int64)
    cells = gathered(1, None, keys, (amounts - positives, positives), key_range)
    return tally.holding(Store.fitted(layout, form.level, cells))
