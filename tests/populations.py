"""Models whose true read-outs are known, to see how often an interval holds them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import norm

import streammetrics as sm

ROWS_FOR_THE_TRUTH = 600_000


def weights_of(rng, rows):
    return rng.lognormal(0, 1, rows)


class Binormal(NamedTuple):
    """Normal log odds. The positives' deviation is `spread` times the negatives'."""

    positives: int
    negatives: int
    auc: float
    spread: float = 1.0
    fixed: bool = False  # Whether each sample has just so many positives, or so many on average.

    def blank(self):
        return sm.BinaryMetrics(exact=True)

    def scores(self, rng, y):
        shift = np.hypot(1, self.spread) * norm.ppf(self.auc)
        z = rng.normal(shift * y, np.where(y, self.spread, 1))
        return expit(z - shift / 2 - 0.5)

    def draw(self, rng):
        rows = self.positives + self.negatives
        positives = self.positives if self.fixed else rng.binomial(rows, self.positives / rows)
        y = np.arange(rows) < max(positives, 1)
        return y, self.scores(rng, y)

    def everyone(self, rng):
        y = np.arange(ROWS_FOR_THE_TRUTH) % 2 == 0
        return y, self.scores(rng, y), np.where(y, self.positives, self.negatives)


class Classes(NamedTuple):
    """The rarest class has about so many `positives`, and the commonest `skew` times as many."""

    positives: int
    classes: int
    shift: float
    skew: float = 4.0

    def blank(self):
        return sm.MulticlassMetrics(self.classes, exact=True)

    def sizes(self):
        return self.positives * np.geomspace(1, self.skew, self.classes)

    def draw(self, rng, rows=None):
        sizes = self.sizes()
        y = rng.choice(self.classes, rows or int(sizes.sum()), p=sizes / sizes.sum())
        logits = rng.normal(self.shift * np.eye(self.classes)[y])
        return y, softmax(self.shift * logits + np.log(sizes), axis=1)

    def everyone(self, rng):
        return *self.draw(rng, 3 * ROWS_FOR_THE_TRUTH // self.classes), None


class Labels(Classes):
    """A row's labels go together, and so do its errors."""

    def blank(self):
        return sm.MultilabelMetrics(self.classes, exact=True)

    def draw(self, rng, rows=None):
        def related():
            shape = rows or int(3 * self.sizes()[-1]), self.classes
            return 0.5 * rng.normal(size=(shape[0], 1)) + 0.75**0.5 * rng.normal(size=shape)

        y = related() < norm.ppf(self.sizes() / self.sizes()[-1] / 3)
        return y, expit(related() + self.shift * (y - 0.6))


def coverage(population, names, trials, weighted=False, seed=0):
    """By name, the share of samples whose interval holds the truth. NaN holds nothing."""
    rng, whole = np.random.default_rng(seed), population.blank()
    y, s, w = population.everyone(rng)
    whole.update(y, s, sample_weight=w)
    truths, held = whole.compute(metrics=names), dict.fromkeys(names, 0)
    for _ in range(trials):
        m, (y, s) = population.blank(), population.draw(rng)
        m.update(y, s, sample_weight=weights_of(rng, len(y)) if weighted else None)
        for name in names:
            low, high = m.interval(name)
            held[name] += low <= truths[name] <= high
    return {name: count / trials for name, count in held.items()}
