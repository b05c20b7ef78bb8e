"""Other counts that the same rows could have had. A read-out of all of them at once, which lie
along leading axes, gives its bounds or its interval."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from streammetrics.readouts.agreement import Pairs
from streammetrics.readouts.calibration import check_probabilities, holds_probabilities, midpoints
from streammetrics.readouts.confusion import SLIVER, Confusion, corners
from streammetrics.readouts.curves import running_by_piece
from streammetrics.readouts.histogram import Histogram
from streammetrics.runtime.aliases import Array, Floats
from streammetrics.stores.store import Store

if TYPE_CHECKING:
    from streammetrics.readouts.reading import Reading

_CELLS_PER_ERROR = 2
MOST_STEPS = 1 << 18  # Of either side's share, at which the cells to draw from are split.
_STEPS_OF_A_TAIL = 32
_SURE = 0.01  # An unseen row is at least this sure of itself.


class Variation(Protocol):
    """Each method takes a reading of the rows as they were counted."""

    def histogram(self, reading: "Reading") -> Histogram: ...
    def confusion(self, reading: "Reading") -> Confusion: ...

    def pairs(self, pairs: Pairs, units: Floats) -> Pairs:
        return pairs  # They come from each row's top score, and so are exact.

    def check(self, cells: Histogram, from_logits: bool) -> None:
        """Raise unless its scores are probabilities, where those that were counted do not tell."""
        return


class Extremes(Variation):
    """What binning leaves open: each cell's positives, and its negatives, at either of its ends."""

    def histogram(self, reading: "Reading") -> Histogram:
        cells = reading.histogram
        scores = np.column_stack([cells.lower, cells.upper]).ravel()
        at_top = np.arange(len(scores)) % 2
        negatives = np.repeat(cells.negatives, 2) * (at_top == [[0], [0], [1], [1]])
        positives = np.repeat(cells.positives, 2) * (at_top == [[0], [1], [0], [1]])
        negatives, positives = (
            np.hstack([side[:, :1] * SLIVER, side, side[:, -1:] * SLIVER])
            for side in (negatives, positives)
        )
        scores = np.concatenate([scores[:1], scores, scores[-1:]])
        return Histogram(negatives, positives, scores, scores, True, cells.sign)

    def confusion(self, reading: "Reading") -> Confusion:
        return corners(reading.confusion, reading.uncertain_positives)


class SideBySide(Variation):
    """Several binary problems at once, each with as many exact scores."""

    def __init__(self, cells: Histogram) -> None:
        self._cells = cells

    def histogram(self, reading: "Reading") -> Histogram:
        return self._cells

    def check(self, cells: Histogram, from_logits: bool) -> None:
        check_probabilities(cells, from_logits)

    def confusion(self, reading: "Reading") -> Confusion:
        flags = reading.cut(reading.thresholds[0]).flags(self._cells.lower)
        fp, tp, tn, fn = ((side * at).sum(-1) for at in (flags, ~flags) for side in self._cells[:2])
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn)


class LeftOut(Variation):
    """For the jackknife: a binary problem without each of some buckets of its rows in turn."""

    def __init__(self, total: Store, buckets: Sequence[Store]) -> None:
        whole = total.cells
        self._rest = np.repeat(np.array(whole.counts, np.float64)[:, None], len(buckets), axis=1)
        for place, bucket in enumerate(buckets):
            cells = bucket.at(total.level)
            self._rest[:, place, whole.keys.searchsorted(cells.keys)] -= cells.counts
        np.maximum(self._rest, 0, out=self._rest)

    def histogram(self, reading: "Reading") -> Histogram:
        cells, scores = reading.histogram, midpoints(reading.histogram)
        negatives, positives = self._rest[..., :: cells.sign]
        return Histogram(negatives, positives, scores, scores, True, cells.sign)

    def confusion(self, reading: "Reading") -> Confusion:
        first = reading.cut(reading.thresholds[0]).place(reading.histogram)[0]
        rest = self._rest[..., :: reading.sign]
        (fp, tp), (tn, fn) = rest[..., first:].sum(axis=-1), rest[..., :first].sum(axis=-1)
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn)


class Draws(Variation):
    """What sampling leaves open: Rubin's Bayesian bootstrap, in arrays shaped (3, draws, ...).

    Twelve perfect rows do not rule a miss out. So each draw comes three times: as it is, with one
    more negative and positive at the worst scores, and with those at the best. For a plain rate,
    that gives Clopper and Pearson's interval.
    """

    def __init__(
        self,
        generator: "np.random.Generator",
        most_steps: int | None = MOST_STEPS,
        unseen: float = 1,
    ) -> None:
        self._generator, self._most_steps, self._unseen = generator, most_steps, unseen
        self._thinned: dict[Reading, Histogram] = {}
        self.count = 0  # With none, there is one entry: the counts that are drawn from.
        self.cells = 1  # The most that any draw has had.

    def _drawn(self, counts: Array, units: Array) -> Floats:
        self.cells = max(self.cells, counts.size)
        if not self.count:
            return np.asarray(counts[None], np.float64)
        return self._generator.standard_gamma(counts / units, (self.count, *counts.shape)) * units

    def shares(self, rows: Floats) -> Floats:
        """Draw what share of some rows each group has."""
        return self._generator.dirichlet(rows)

    def _thrice(self, counts: Array, units: Array, unseen: Array) -> Floats:
        """`unseen` has the shares of a row that the worst and the best add to each count."""
        drawn = np.repeat(self._drawn(counts, units)[None], 3, axis=0)
        for case, shares in zip(drawn[1:], unseen, strict=True):
            at, its_units = shares > 0, np.broadcast_to(units, shares.shape)
            case[:, at] += self._drawn(shares[at] * its_units[at], its_units[at])
        within = tuple(range(2, drawn.ndim))
        return np.asarray(drawn * (counts.sum(dtype=np.float64) / drawn.sum(within, keepdims=True)))

    def histogram(self, reading: "Reading") -> Histogram:
        units = reading.units
        if reading not in self._thinned:
            cells = reading.histogram
            cells = _thinned(cells, units, self._most_steps) if self._most_steps else cells
            self._thinned[reading] = _with_ends(cells, reading)
        cells = self._thinned[reading]
        unseen = np.zeros((2, 2, len(cells.lower)))
        unseen[0, 0, -1] = unseen[0, 1, 0] = unseen[1, 0, 0] = unseen[1, 1, -1] = self._unseen
        drawn = self._thrice(np.array(cells[:2]), units[:, None], unseen)
        return cells._replace(negatives=drawn[..., 0, :], positives=drawn[..., 1, :])

    def confusion(self, reading: "Reading") -> Confusion:
        point, unseen = reading.confusion, self._unseen * np.array([[0, 1, 1, 0], [1, 0, 0, 1]])
        counts = np.array([point.tp, point.fp, point.fn, point.tn])
        tp, fp, fn, tn = np.moveaxis(
            self._thrice(counts, reading.units[[1, 0, 1, 0]], unseen), -1, 0
        )
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn)

    def pairs(self, pairs: Pairs, units: Floats) -> Pairs:
        """The classes share the two unseen rows, and the rarest take most. At worst, each is
        mistaken for the next in size, and that for it."""
        rows = pairs.by_class(pairs.true, pairs.counts) / units
        known = np.flatnonzero(rows > 0)
        known = known[np.argsort(rows[known])]
        shares = 1 / rows[known] / np.sum(1 / rows[known])
        others = np.roll(known, -1) if len(known) > 1 else (known + 1) % pairs.classes
        true = np.concatenate([pairs.true, known, others, known])
        predicted = np.concatenate([pairs.predicted, others, known, known])
        none, seen = np.zeros(len(known)), np.zeros(len(pairs.true))
        unseen = np.array(
            [np.hstack([seen, shares, shares, none]), np.hstack([seen, none, none, 2 * shares])]
        )
        counts = np.concatenate([pairs.counts, none, none, none])
        # Draws from n rows vary less than samples do, which adds up over many small classes.
        units = units * (np.maximum(rows, 2) + 1) / (np.maximum(rows, 2) - 1)
        return Pairs(true, predicted, self._thrice(counts, units[true], unseen), pairs.classes)


def _angles(rows: float, most_steps: int) -> Floats:
    """Even steps from 0 to pi. If those are coarser than the error, both tails get finer ones,
    since an unseen row at the very top or bottom counts by its place among them."""
    finest = 1 / _CELLS_PER_ERROR / math.sqrt(rows)
    step = max(finest, math.pi / most_steps)
    even = np.arange(step, math.pi, step)
    if step == finest:
        return even
    tail = np.geomspace(finest, step * _STEPS_OF_A_TAIL, 4 * _STEPS_OF_A_TAIL)
    return np.concatenate([even, tail, math.pi - tail])


def _thinned(cells: Histogram, units: Floats, most_steps: int) -> Histogram:
    """Join the neighbouring cells that sampling error cannot tell apart.

    The arcsine of a share of n rows has a standard error of 1 / sqrt(n) wherever the share lies.
    """
    opens = np.zeros(len(cells.lower) + 1, bool)
    opens[[0, 1, -2, -1]] = True
    for side, unit in zip(cells[:2], units, strict=True):
        if total := side.sum():
            rows = total * np.sin(_angles(total / unit, most_steps) / 2) ** 2
            needed = sum(sums[:-1].searchsorted(rows) for sums in running_by_piece(side))
            moved = np.maximum(needed, 1) - 1  # The last of the cells that each step needs.
            opens[moved + 1] = True
            opens[moved[side[moved] > total / 100]] = True  # A rare row gets a cell of its own.
    fences = np.flatnonzero(opens)
    negatives, positives = (np.add.reduceat(side, fences[:-1]) for side in cells[:2])
    scores = midpoints(cells)[(fences[:-1] + fences[1:]) // 2]
    return Histogram(negatives, positives, scores, scores, True, cells.sign)


def _with_ends(cells: Histogram, reading: "Reading") -> Histogram:
    """Add an empty cell beyond all others on either side, where a model's score could well lie."""
    scores, settings = midpoints(cells), reading.settings
    lowest, highest = -math.inf, math.inf
    known = [scores[0], scores[-1], *(cells.sign * t for t in settings.thresholds)]
    if settings.task.from_logits:
        sure = math.log(1 / _SURE)
        lowest, highest = min(min(known) - 1, -sure), max(max(known) + 1, sure)
    elif cells.sign > 0 and holds_probabilities(cells):
        lowest = min(min(known), min(known) / 2, _SURE)
        highest = max(max(known), (1 + max(known)) / 2, 1 - _SURE)
    scores = np.concatenate([[lowest], scores, [highest]])
    return Histogram(
        np.pad(cells.negatives, 1), np.pad(cells.positives, 1), scores, scores, True, cells.sign
    )
