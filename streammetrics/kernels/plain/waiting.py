"""The tables that `compiled/waiting.py` describes, a batch at a time.

Each change moves `counts` first, so one that is interrupted is seen, and undone.
"""

import math

import numpy as np
from numpy import uint64

from streammetrics.runtime.aliases import Array, Floats, Ints
from streammetrics.runtime.limits import WAITING_BLOCK as _BLOCK

Table = tuple[Array, Floats, Array, Array, Floats, Ints]


def _differ(a: Array, b: Array) -> Array:
    return np.asarray((a[:, 0] != b[:, 0]) | (a[:, 1] != b[:, 1]))


def _slots(table: Table, wanted: Array, start: Ints | None = None) -> Ints:
    """The slot that has each id, or the free one where it belongs."""
    ids, _, _, slots, _, counts = table
    scattered = wanted[:, 0] * uint64(counts[2]) >> uint64(32)
    homes = (scattered * uint64(len(slots)) >> uint64(32)).astype(np.int64)
    found, rows = homes if start is None else start, np.arange(len(wanted))
    while len(rows := rows[slots[found[rows]] >= 0]):
        rows = rows[_differ(ids.take(slots[found[rows]], axis=0), wanted.take(rows, axis=0))]
        found[rows] = (found[rows] + 1) % len(slots)
    return found


def _entries(table: Table, wanted: Array) -> tuple[Ints, list[float]]:
    """Each id's entry, and its time, or NaN if it has none."""
    _, times, left, slots, _, _ = table
    at = slots[_slots(table, wanted)]
    return at, np.where((at >= 0) & (left[at] == 0), times[at], np.nan).tolist()


def _mend_the_tree(table: Table, changed: Ints) -> None:
    _, times, left, _, earliest, counts = table
    blocks = np.unique(changed // _BLOCK)
    at = np.minimum(blocks[:, None] * _BLOCK + np.arange(_BLOCK), counts[0] - 1)
    nodes = blocks + len(earliest) // 2
    earliest[nodes] = np.where(left[at], np.inf, times[at]).min(axis=1)
    while len(nodes) and nodes[0] > 1:
        nodes = nodes[np.diff(nodes // 2, prepend=0) > 0] // 2
        earliest[nodes] = np.minimum(earliest[2 * nodes], earliest[2 * nodes + 1])


def index_waiting(table: Table, first: int) -> None:
    ids, _, left, slots, _, counts = table
    places, found = first + np.flatnonzero(left[first : counts[0]] == 0), None
    _mend_the_tree(table, places)
    while len(places):  # Those that lose a free slot to another id go on from there.
        wanted = ids.take(places, axis=0)
        found = _slots(table, wanted, found)
        np.maximum.at(slots, found, places.astype(slots.dtype))
        lost = _differ(ids.take(slots[found], axis=0), wanted)
        places, found = places[lost], found[lost]


def _add(table: Table, ids: Array, times: Floats) -> None:
    first, counts = int(table[5][0]), table[5]
    counts[0] += len(ids)
    table[0][first : counts[0]], table[1][first : counts[0]] = ids, times
    index_waiting(table, first)


def _remove(table: Table, places: Ints) -> None:
    _, _, left, _, _, counts = table
    counts[1] += len(places)
    left[places] = np.arange(counts[1] - len(places), counts[1]) + 1
    _mend_the_tree(table, places)


def take_oldest(table: Table, cutoff: float, most_to_keep: int, taken: Ints) -> int:
    _, times, left, _, _, counts = table
    places = np.flatnonzero(left[: counts[0]] == 0)
    expired = places[times[places] < cutoff]
    count = min(max(len(expired), len(places) - most_to_keep), len(taken))
    places = expired if count <= len(expired) else places
    taken[:count] = places[np.argsort(times[places], kind="stable")[:count]]
    _remove(table, taken[:count])
    return count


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
    halves, of_halves = _entries(other, ids)
    before = zip(of_halves, _entries(own, ids)[1], _entries(finished, ids)[1], strict=True)
    rows = zip(ids.tolist(), times.tolist(), nows.tolist(), halves.tolist(), before, strict=True)
    since: dict[tuple[int, int], tuple[float, float, float]] = {}  # An id may come again.
    for row, ((low, high), time, now, at, known) in enumerate(rows):
        (half, waits, done), cutoff = since.get((low, high), known), now - ttl
        if half >= cutoff:
            places[row], since[low, high] = at, (math.nan, waits, now)
        elif waits >= cutoff or done >= cutoff:
            places[row] = -2
        else:
            places[row], since[low, high] = -1, (half, time, done)
    _remove(other, places[places >= 0])
    _add(finished, ids[places >= 0], nows[places >= 0])
    _add(own, ids[places == -1], times[places == -1])
