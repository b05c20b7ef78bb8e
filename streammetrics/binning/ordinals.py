"""Scores as integers that sort as the scores do. Both zeros are 0.

Integers compare the same in every floating-point mode, whereas flush-to-zero makes the smallest
floats equal.
"""

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.runtime.aliases import Floats, Ints

_SIGN = np.int64(-(2**63))
_MANY = 1000
INFINITY = 0x7FF << 52


def _negate_if_signed(bits: Ints, copy: bool) -> Ints:
    if bits.size > _MANY and bits.min() >= 0:
        return bits.copy() if copy else bits
    return np.where(bits < 0, np.subtract(_SIGN, bits), bits)


def to_ordinals(scores: ArrayLike) -> Ints:
    return _negate_if_signed(np.asarray(scores, np.float64).view(np.int64), copy=True)


def to_scores(ordinals: Ints, copy: bool = True) -> Floats:
    """Without `copy`, the result may be a view."""
    return _negate_if_signed(ordinals, copy).view(np.float64)


def count_at_or_below(edges: Floats, scores: ArrayLike) -> Ints:
    return np.searchsorted(to_ordinals(edges), to_ordinals(scores), side="right")
