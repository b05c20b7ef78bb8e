"""Tables of entries that are found by id and leave oldest first. Callers make room beforehand.

A table is a tuple of six arrays:

- `ids`, `times` and `left` list the entries as they came. `left` is 0 until an entry leaves, and
  then says how many had left by then, so the table as it was at any earlier moment can be told.
- `slots` is a hash index of each id's latest entry, at most half full.
- `earliest` is a binary tree over blocks of entries: each node has the least time below it.
- `counts` has the entries that came and that left, and the odd number that scatters the ids.
"""

import numpy as np
from numpy import uint64

from streammetrics.kernels.compiled.intrinsics import borrowed, prefetch
from streammetrics.kernels.compiled.policy import inline, kernel
from streammetrics.kernels.plain.waiting import Table
from streammetrics.runtime.aliases import Array, Floats, Ints
from streammetrics.runtime.limits import WAITING_BLOCK as _BLOCK

_AHEAD = 16  # Rows. Nearly every look into a table misses the cache, so it is announced early.


@inline
def _borrowed(table: Table) -> Table:
    """Or each helper's call would cost an atomic count for each array."""
    a, b, c, d, e, f = table
    return borrowed(a), borrowed(b), borrowed(c), borrowed(d), borrowed(e), borrowed(f)


@inline
def _home(slots: Array, scatter: int, low: int) -> int:
    return np.int64((((low * uint64(scatter)) >> uint64(32)) * uint64(len(slots))) >> uint64(32))


@inline
def _announce(table: Table, wanted: Array, row: int, stop: int) -> None:
    """Fetch the slot of a later row, and the entry of a sooner one whose slot is here by now."""
    ids, times, left, slots, _, counts = table
    if row + _AHEAD < stop:
        prefetch(slots, _home(slots, counts[2], wanted[row + _AHEAD, 0]), 1)
        at = max(slots[_home(slots, counts[2], wanted[row + _AHEAD // 2, 0])], 0)
        prefetch(ids, 2 * at, 1)
        prefetch(times, at, 1)
        prefetch(left, at, 1)


@inline
def _slot(ids: Array, slots: Array, scatter: int, low: int, high: int) -> int:
    """The slot that has this id, or the free one where it belongs."""
    slot = _home(slots, scatter, low)
    while slots[slot] >= 0:
        if ids[slots[slot], 0] == low and ids[slots[slot], 1] == high:
            break
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@inline
def _find(table: Table, low: int, high: int, cutoff: float) -> int:
    """An entry from before `cutoff` has only not been taken out yet."""
    ids, times, left, slots, _, counts = table
    if counts[0] == counts[1]:
        return -1
    at = slots[_slot(ids, slots, counts[2], low, high)]
    return at if at >= 0 and not left[at] and times[at] >= cutoff else -1


@inline
def _lower(earliest: Floats, at: int, time: float) -> None:
    node = len(earliest) // 2 + at // _BLOCK
    while node and time < earliest[node]:
        earliest[node] = time
        node //= 2


@inline
def _add(table: Table, low: int, high: int, time: float) -> None:
    ids, times, _, slots, earliest, counts = table
    at = counts[0]
    slots[_slot(ids, slots, counts[2], low, high)] = at
    ids[at, 0], ids[at, 1], times[at], counts[0] = low, high, time, at + 1
    _lower(earliest, at, time)


@inline
def _remove(table: Table, at: int) -> None:
    _, times, left, _, earliest, counts = table
    counts[1] += 1
    left[at] = counts[1]
    node, first, least = len(earliest) // 2 + at // _BLOCK, at // _BLOCK * _BLOCK, np.inf
    if times[at] == earliest[node]:
        for other in range(first, min(first + _BLOCK, counts[0])):
            least = least if left[other] else min(least, times[other])
        while node and earliest[node] != least:
            earliest[node] = least
            least = min(least, earliest[node ^ 1])
            node //= 2


@kernel
def index_waiting(table: Table, first: int) -> None:
    """Index the entries from `first` on, which the caller has written."""
    ids, times, left, slots, earliest, counts = table = _borrowed(table)
    for at in range(first, counts[0]):
        _announce(table, ids, at, counts[0])
        if not left[at]:
            slots[_slot(ids, slots, counts[2], ids[at, 0], ids[at, 1])] = at
            _lower(earliest, at, times[at])


@kernel
def take_oldest(table: Table, cutoff: float, most_to_keep: int, taken: Ints) -> int:
    """Take out what is from before `cutoff` or too many, oldest first, while `taken` has room."""
    _, times, left, _, earliest, counts = table = _borrowed(table)
    blocks = len(earliest) // 2
    for count in range(len(taken)):
        if earliest[1] >= cutoff and counts[0] - counts[1] <= most_to_keep:
            return count
        node = 1
        while node < blocks:
            node = 2 * node + (earliest[2 * node] != earliest[1])
        at = (node - blocks) * _BLOCK
        while at < counts[0] - 1 and (left[at] or times[at] != earliest[1]):
            at += 1
        _remove(table, at)
        taken[count] = at
    return len(taken)


@kernel
def meet(
    ids: Array,
    times: Floats,
    nows: Floats,
    ttl: float,
    own: Table,
    other: Table,
    finished: Table,
    places: Ints,
) -> None:
    """Pair each row with its half in `other`, and write that one's place.

    It is -1 for a row that now waits in `own`, and -2 for a repeat.
    """
    ids, own, other, finished = borrowed(ids), _borrowed(own), _borrowed(other), _borrowed(finished)
    for row in range(len(ids)):
        _announce(own, ids, row, len(ids))
        _announce(other, ids, row, len(ids))
        _announce(finished, ids, row, len(ids))
        low, high, cutoff = ids[row, 0], ids[row, 1], nows[row] - ttl
        places[row] = at = _find(other, low, high, cutoff)
        if at >= 0:
            _remove(other, at)
            _add(finished, low, high, nows[row])
        elif _find(own, low, high, cutoff) >= 0 or _find(finished, low, high, cutoff) >= 0:
            places[row] = -2
        else:
            _add(own, low, high, times[row])
