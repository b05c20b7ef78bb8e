"""Where in a run of steps something changed, and whether that could be chance.

Each step is tried as the start of a fall, and the surest is reported. The quality of a run is the
mean of its steps', in which one weighs more the more precisely it is measured. The test is a
one-sided likelihood ratio, with Newcombe's variance for an AUC, or DeLong's if that is larger. A
step that lacks a class is pooled with its neighbours, so that small segments lose no rows.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streammetrics.readouts import intervals
from streammetrics.readouts.class_readings import reading_of
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.drift import SIGNIFICANT
from streammetrics.readouts.ranking import rank_sums
from streammetrics.readouts.weights import counts_rows, effective_rows
from streammetrics.runtime.aliases import Bools, Floats, Ints
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

# A fall deserves attention if it is this large, and significant.
LARGE_DROP = 0.05
_LEAST_TRIALS = 30  # For an AUC, about ten positives.
_ONE_SIGMA = math.erf(0.5**0.5)
_SPREAD_OF_LABELS = 2  # Allows for labels of one row that go together, and for unequal ones.
_GROUPS = 32
_STILL_FALLEN, _RECOVERED = 1.645, 3.0  # Standard errors.
_LEAST_NORMAL_TRIALS = 100  # With fewer, a share is too skewed for the far tail of a t-test.


class Trials(NamedTuple):
    """For each step, a share, and the number of coin tosses that would measure it as well."""

    shares: Floats
    sizes: Floats

    def pooled(self) -> tuple[float, float]:
        return float(ratio(self.shares @ self.sizes, self.sizes.sum())), float(self.sizes.sum())


class Fall(NamedTuple):
    start: int  # The first step that is low.
    stop: int
    before: float
    after: float
    z: float
    runs: int  # That were tried.

    @property
    def p_value(self) -> float:
        return min(math.erfc(self.z / 2**0.5) / 2 * self.runs, 1.0)

    def by_student(self, freedom: int) -> "Fall":
        """Allow for a variance that is itself estimated. This is Wallace's z for a t."""
        z = math.sqrt((freedom - 0.5) * math.log1p(self.z**2 / freedom))
        return self._replace(z=math.copysign(z, self.z))


def fell(found: Fall, peers: int, had_fallen: bool) -> bool:
    """It takes less to stay fallen, or a finding would come and go with the noise."""
    drop = found.before - found.after
    if had_fallen:
        return bool(drop > LARGE_DROP / 2 and found.z > _STILL_FALLEN)
    return drop > LARGE_DROP and found.p_value * peers < SIGNIFICANT


def trials(steps: list[Tally], whole: Tally) -> Trials:
    """The quality of each of the steps that add up to `whole`.

    An AUC takes both classes, so steps are pooled until they have them. The first stands for all.
    """
    task, pooled = whole.settings.task, list(steps)
    if task.exclusive:
        return _accuracy_trials(steps)
    sums = np.array([_ranking_sums(step.store) for step in steps])
    firsts = _pools(sums[..., 3:] > 0)
    for first, stop in pairwise([*firsts, len(steps)]):
        if stop > first + 1:
            pooled[first] = whole.blank().merged(*steps[first:stop])
            sums[first] = _ranking_sums(pooled[first].store)
    won, tied, lost, positives, negatives = np.moveaxis(sums[firsts], -1, 0)
    aucs = ratio((won if task.sign > 0 else lost) + tied / 2, won + tied + lost)
    reading, spread = reading_of(whole), _SPREAD_OF_LABELS if task.columns else 1.0
    auc = float(reading.ranked("roc_auc").value)
    if not counts_rows(whole):
        negatives, positives = np.stack([effective_rows(pooled[i]) for i in firsts], axis=1)
    if not task.columns and 0 < auc < 1:
        low, high = intervals.delong(reading.auc_sample, _ONE_SIGMA)
        expected = auc * (1 - auc) / _tosses(auc, positives.sum(), negatives.sum())
        spread = float(np.fmax(spread, max(auc - low, high - auc) ** 2 / expected))
    sizes = np.where(np.isnan(aucs), 0, np.nan_to_num(_tosses(auc, positives, negatives))) / spread
    shares = ratio((np.nan_to_num(aucs) * sizes).sum(axis=1), sizes.sum(axis=1))
    found = np.zeros((2, len(steps)))
    found[:, firsts] = np.nan_to_num(shares), sizes.sum(axis=1)
    return Trials(*found)


def _ranking_sums(store: Store) -> Floats:
    """By column: the pairs won, tied and lost, and the positives and negatives."""
    return rank_sums(store, False, 1)[:, :5]


def _pools(present: Bools) -> list[int]:
    """The first step of each pool, given which classes each step has in each column.

    Half of the columns are enough, or one rare label would pool the whole window.
    """
    enough = max(np.count_nonzero(np.all(present.any(axis=0), axis=1)) / 2, 1)
    cuts, seen = [0], np.zeros_like(present[0])
    for stop, step in enumerate(present, 1):
        seen |= step
        if np.count_nonzero(seen[:, 0] & seen[:, 1]) >= enough:
            cuts.append(stop)
            seen[:] = False
    return cuts[:-1] or [0]  # What is left over joins the last pool.


def _tosses(auc: float, positives: Floats, negatives: Floats) -> Floats:
    """From Newcombe's variance of an AUC, which few rows cannot make too small."""
    sharing = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return np.asarray(ratio(positives * negatives, 1 + ((positives + negatives) / 2 - 1) * sharing))


def _accuracy_trials(steps: list[Tally]) -> Trials:
    shares = [reading_of(step).rate("accuracy") for step in steps]
    sizes = [effective_rows(step, together=True)[0] for step in steps]
    return Trials(np.nan_to_num(shares), np.array(sizes, np.float64))


def _from_each(values: Floats) -> Floats:
    return np.cumsum(values[::-1], axis=0)[::-1]


def _before_each(values: Floats) -> Floats:
    return np.cumsum(np.concatenate([values[:1] * 0, values[:-1]]), axis=0)


def _runs(steps: int, lasting: bool) -> tuple[Ints, Ints]:
    """The starts and stops to try: to the end and, unless it must be `lasting`, shorter runs."""
    lengths = [] if lasting else np.unique((1.5 ** np.arange(30)).astype(np.int64)).tolist()
    starts = [np.arange(steps), *(np.arange(steps - length) for length in lengths)]
    stops = [np.full(steps, steps), *map(np.add, starts[1:], lengths)]
    return np.concatenate(starts), np.concatenate(stops)


def find_fall(steps: Trials, reference: Trials | None, lasting: bool = True) -> Fall | None:
    """Compare runs of steps with the reference or, without one, with the other steps.

    The test is the one-sided likelihood ratio of two shares, which stays honest near 0 and 1. Its
    p-value allows for the number of runs that were tried.
    """
    filled = np.flatnonzero(steps.sizes > 0)
    counts = np.array([steps.shares * steps.sizes, steps.sizes])[:, filled]
    sums, (starts, stops) = np.pad(counts, [(0, 0), (1, 0)]).cumsum(1), _runs(len(filled), lasting)
    inside = sums[:, stops] - sums[:, starts]
    if reference is None:
        outside = sums[:, -1:] - inside
    else:
        totals = [[reference.shares @ reference.sizes], [reference.sizes.sum()]]
        outside = np.broadcast_to(totals, inside.shape)
    sides = np.array([outside, inside])
    tried = np.flatnonzero((sides[:, 1] >= _LEAST_TRIALS).all(axis=0))
    if not len(tried):
        return None
    hits, sizes = sides[:, 0, tried], sides[:, 1, tried]
    seen = np.maximum([hits, sizes - hits], 0)
    expected = seen.sum(axis=1, keepdims=True) * sizes / sizes.sum(axis=0)
    terms = seen * np.log(np.where(seen > 0, ratio(seen, expected), 1))
    before, after = np.clip(hits / sizes, 0, 1)
    z = np.sign(before - after) * np.sqrt(np.maximum(2 * terms.sum(axis=(0, 1)), 0))
    # With many rows, a long and slight drop must not hide a short and large one.
    large = (before - after > LARGE_DROP) & (z > intervals.critical(len(z), 1 - 2 * SIGNIFICANT))
    best = int(np.argmax(np.where(large, z, -np.inf) if large.any() else z))
    start, stop = np.append(filled, len(steps.sizes))[[starts[tried[best]], stops[tried[best]]]]
    return Fall(int(start), int(stop), before[best].item(), after[best].item(), z[best], len(z))


def standing_fall(steps: Trials, reference: Trials | None) -> Fall | None:
    """As `find_fall`, among the steps since quality last recovered."""
    found = find_fall(steps, reference)
    while found and (recovery := _recovery(steps, found)):
        reference = reference or Trials(*(each[: found.start] for each in steps))
        steps = steps._replace(sizes=steps.sizes * (np.arange(len(steps.sizes)) >= recovery))
        found = find_fall(steps, reference)
    return found


def _recovery(steps: Trials, fall: Fall) -> int | None:
    """The first step from which on quality is near what it was, and surely no `LARGE_DROP` less."""
    if fall.before - fall.after <= LARGE_DROP / 2:
        return None
    sizes, least = _from_each(steps.sizes), max(fall.before - LARGE_DROP, 0)
    margins = ratio(_from_each(steps.shares * steps.sizes), sizes) - least
    sure = margins * np.sqrt(sizes) > _RECOVERED * math.sqrt(least * (1 - least))
    later = np.arange(len(sizes)) > fall.start
    starts = np.flatnonzero(later & sure & (margins > LARGE_DROP / 2) & (sizes >= _LEAST_TRIALS))
    return int(starts[0]) if len(starts) else None


def is_at_chance(steps: Trials, chance: float, usual: float, peers: int) -> bool:
    """Whether quality is surely near `chance`; or may be, and is surely below the `usual`."""
    share, size = steps.pooled()
    if size < _LEAST_TRIALS:
        return False
    margin = intervals.critical(1, 0.95) * math.sqrt(chance * (1 - chance) / size)
    noise = math.sqrt(max(usual * (1 - usual), share * (1 - share)) / size)
    weak = usual - share > max(intervals.critical(peers, 1 - 2 * SIGNIFICANT) * noise, LARGE_DROP)
    return share + margin < chance + (1 - chance) / 10 or (weak and share - margin <= chance)


def beside_the_rest(steps: Trials, fall: Fall) -> Fall | None:
    """Judge a fall by how much the other steps vary among themselves, if they can tell."""
    shares, sizes = np.delete(steps, slice(fall.start, fall.stop), axis=1)
    freedom, variance = int(np.count_nonzero(sizes)) - 1, fall.before * (1 - fall.before)
    if freedom < 1 or not variance:
        return None
    overdispersion = max(sizes @ (shares - fall.before) ** 2 / (freedom * variance), 1)
    if np.median(sizes[sizes > 0]) < _LEAST_NORMAL_TRIALS * overdispersion:
        return None
    return fall._replace(z=fall.z / math.sqrt(overdispersion)).by_student(freedom)


def drift_start(steps: list[Tally], whole: Tally, reference: Tally | None, column: int) -> int:
    """The step from which on the scores differ most surely from the reference, or from before."""
    pooled = [tally for tally in (whole, reference) if tally is not None]
    fences = np.unique(np.concatenate([_quantiles(*_scores(each, column)) for each in pooled]))

    def cumulative(tally: Tally) -> Floats:
        scores, counts = _scores(tally, column)
        return np.cumsum(np.bincount(fences.searchsorted(scores), counts, len(fences) + 1))

    counts = np.array([cumulative(step) for step in steps])
    after = _from_each(counts)
    before = _before_each(counts) if reference is None else cumulative(reference)[None]
    gaps = np.abs(ratio(after, after[:, -1:]) - ratio(before, before[:, -1:])).max(axis=1)
    sizes = after[:, -1]
    if reference is None:
        sizes = sizes * ratio(before[:, -1], sizes[0])
    return int(np.nan_to_num(gaps * np.sqrt(sizes)).argmax())


def _scores(tally: Tally, column: int) -> tuple[Ints, Floats]:
    """The lowest ordinal of each cell, and its rows."""
    store = tally.store
    cells = store.column(column).as_weights()
    return store.layout.lowest(cells.keys, store.level), np.add(*cells.counts)


def _quantiles(scores: Ints, counts: Floats) -> Ints:
    below = np.cumsum(counts)
    return np.asarray(scores[below.searchsorted(np.arange(1, _GROUPS) / _GROUPS * below[-1])])
