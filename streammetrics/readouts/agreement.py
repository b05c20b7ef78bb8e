"""Read-outs of a confusion matrix, from the (true, predicted) pairs that occur."""

from typing import NamedTuple

import numpy as np

from streammetrics.readouts.confusion import ratio
from streammetrics.runtime.aliases import Array, Floats, Ints


class Pairs(NamedTuple):
    true: Ints
    predicted: Ints
    counts: Array
    classes: int

    def shares(self) -> tuple[Floats, Floats, Floats]:
        """Of all rows: those of each pair, of each true class and of each predicted class."""
        shares = self.counts / (self.counts.sum() or 1)
        sides = (np.bincount(side, shares, self.classes) for side in (self.true, self.predicted))
        return shares, *(side.astype(np.float64) for side in sides)  # type: ignore[return-value]


def mcc(pairs: Pairs) -> float:
    """Matthews correlation, as Gorodkin extended it to many classes."""
    shares, true, predicted = pairs.shares()
    if min(np.count_nonzero(true), np.count_nonzero(predicted)) < 2:
        return np.nan
    covariance = shares[pairs.true == pairs.predicted].sum() - true @ predicted
    return float(covariance / np.sqrt((true @ (1 - true)) * (predicted @ (1 - predicted))))


def kappa(pairs: Pairs, weights: str | None = None) -> float:
    """Cohen's kappa. The disagreement expected by chance is found without a classes² array."""
    shares, true, predicted = pairs.shares()
    distance, place = np.abs(pairs.true - pairs.predicted), np.arange(pairs.classes)
    if weights is None:
        observed, expected = shares @ (distance > 0), true @ (1 - predicted)
    elif weights == "linear":
        below = np.cumsum(true)[:-1], np.cumsum(predicted)[:-1]
        above = np.cumsum(true[::-1])[-2::-1], np.cumsum(predicted[::-1])[-2::-1]
        observed, expected = shares @ distance, below[0] @ above[1] + below[1] @ above[0]
    elif weights == "quadratic":
        means = true @ place, predicted @ place
        spread = true @ (place - means[0]) ** 2 + predicted @ (place - means[1]) ** 2
        observed, expected = shares @ distance**2, spread + (means[0] - means[1]) ** 2
    else:
        raise ValueError(f"weights must be None, 'linear' or 'quadratic'; got {weights!r}")
    return float(1 - ratio(observed, expected))


def balanced_accuracy(pairs: Pairs) -> float:
    """The mean recall of the classes that occur."""
    shares, true, _ = pairs.shares()
    hit = pairs.true == pairs.predicted
    return float(ratio(np.sum(shares[hit] / true[pairs.true[hit]]), np.count_nonzero(true)))
