"""Read-outs of a confusion matrix, from the (true, predicted) pairs that occur."""

import math
from typing import NamedTuple

import numpy as np

from streammetrics.readouts.confusion import Amount, Confusion, correlation, ratio
from streammetrics.runtime.aliases import Array, Floats, Ints


class Pairs(NamedTuple):
    """The counts may have leading axes, as those of a `Histogram` may."""

    true: Ints
    predicted: Ints
    counts: Array
    classes: int

    def by_class(self, classes: Ints, counts: Array) -> Array:
        """Add up a count for each pair by a class for each."""
        leading = counts.shape[:-1]
        sums = np.zeros(math.prod(leading) * self.classes, counts.dtype)
        places = np.arange(0, len(sums), self.classes)[:, None] + classes
        np.add.at(sums, places.ravel(), counts.ravel())
        return sums.reshape(*leading, self.classes)

    def confusion(self) -> Confusion:
        true, predicted, counts, _ = self
        hit = true == predicted
        tp, misses = self.by_class(true[hit], counts[..., hit]), counts[..., ~hit]
        fp, fn = self.by_class(predicted[~hit], misses), self.by_class(true[~hit], misses)
        tn = np.maximum(counts.sum(axis=-1, keepdims=True) - tp - fp - fn, 0)
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn)

    def shares(self) -> tuple[Floats, Floats, Floats]:
        """Of all rows: those of each pair, of each true class and of each predicted class."""
        shares = ratio(self.counts, self.counts.sum(axis=-1, keepdims=True))
        return shares, self.by_class(self.true, shares), self.by_class(self.predicted, shares)


def _dot(a: Array, b: Array) -> Amount:
    return np.sum(a * b, axis=-1)


def mcc(pairs: Pairs) -> Amount:
    """Matthews correlation, as Gorodkin extended it to many classes."""
    shares, true, predicted = pairs.shares()
    covariance = _dot(shares, pairs.true == pairs.predicted) - _dot(true, predicted)
    varied = np.minimum(*(np.count_nonzero(side, axis=-1) for side in (true, predicted))) > 1
    variances = _dot(true, 1 - true) * _dot(predicted, 1 - predicted)
    return correlation(ratio(covariance, np.sqrt(np.maximum(variances, 0) * varied)))


def kappa(pairs: Pairs, weights: str | None = None) -> Amount:
    """Cohen's kappa. The disagreement expected by chance is found without a classes² array."""
    shares, true, predicted = pairs.shares()
    distance, place = np.abs(pairs.true - pairs.predicted), np.arange(pairs.classes)
    if weights is None:
        observed, expected = _dot(shares, distance > 0), _dot(true, 1 - predicted)
    elif weights == "linear":
        below = [np.cumsum(side, -1)[..., :-1] for side in (true, predicted)]
        above = [np.cumsum(side[..., ::-1], -1)[..., -2::-1] for side in (true, predicted)]
        observed = _dot(shares, distance)
        expected = _dot(below[0], above[1]) + _dot(below[1], above[0])
    elif weights == "quadratic":
        means = [np.asarray(_dot(side, place)) for side in (true, predicted)]
        sides = zip((true, predicted), means, strict=True)
        spread = sum(_dot(side, (place - mean[..., None]) ** 2) for side, mean in sides)
        observed, expected = _dot(shares, distance**2), spread + (means[0] - means[1]) ** 2
    else:
        raise ValueError(f"weights must be None, 'linear' or 'quadratic'; got {weights!r}")
    return correlation(1 - ratio(observed, expected))


def balanced_accuracy(pairs: Pairs) -> Amount:
    """The mean recall of the classes that occur."""
    recalls = pairs.confusion().recall
    return ratio(np.nansum(recalls, axis=-1), np.count_nonzero(~np.isnan(recalls), axis=-1))
