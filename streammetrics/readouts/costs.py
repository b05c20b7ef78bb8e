"""What errors cost, and what acting on a model gains."""

import math

import numpy as np

from streammetrics.readouts.calibration import NotProbabilitiesError
from streammetrics.readouts.confusion import Amount, Confusion, ratio
from streammetrics.readouts.curves import all_points
from streammetrics.readouts.histogram import Histogram


def cost(point: Confusion, fp: float = 1, fn: float = 1, prevalence: float | None = None) -> Amount:
    """Per row, if a false positive costs `fp` and a false negative `fn`."""
    if prevalence is None:
        return ratio(fp * point.fp + fn * point.fn, _rows(point))
    return (1 - prevalence) * fp * point.fpr + prevalence * fn * point.fnr


def min_cost(histogram: Histogram, **costs: float) -> Amount:
    return np.min(cost(all_points(histogram), **costs), axis=-1)


def odds_of(threshold: float, from_logits: bool, sign: int) -> float:
    """How many true positives a false one is worth to someone who acts at this threshold."""
    if from_logits and sign > 0 and threshold < 700:
        return math.exp(threshold)
    if from_logits or sign < 0 or not 0 <= threshold < 1:
        raise NotProbabilitiesError(
            "net benefit needs a threshold that is the probability of a positive, from 0 to under "
            f"1, or its logit with from_logits=True; got {threshold!r}"
        )
    return threshold / (1 - threshold)


def net_benefit(point: Confusion, odds: Amount) -> Amount:
    return ratio(point.tp - odds * point.fp, _rows(point))


def _rows(point: Confusion) -> Amount:
    return 1.0 * point.tp + point.fp + point.fn + point.tn
