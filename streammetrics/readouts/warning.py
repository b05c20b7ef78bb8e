"""Saying so when shared cells leave a value open."""

import math

import numpy as np

from streammetrics.aliases import Floats
from streammetrics.warn import warn_caller

WIDE = 0.01
REMEDY = (
    "If the scores that share a bin are tied, the value is right. If not, count them with "
    "exact=True (--exact), or choose bins where they crowd, such as Bins.uniform(n, low, high)"
)


class BinningWarning(UserWarning):
    """A read-out may be off by over 0.01, because different scores may share a bin.

    Make it an error with ``warnings.simplefilter("error", BinningWarning)``.
    """

    __module__ = "streammetrics"


def warn_if_wide(
    title: str, low: float | Floats, high: float | Floats, who: str = "positives and negatives"
) -> None:
    if isinstance(low, np.ndarray) and isinstance(high, np.ndarray):
        widest = int(np.argmax(np.nan_to_num(high - low)))
        title, low, high = f"{title} of column {widest}", low[widest], high[widest]
    if high - low > WIDE:
        span = f"{math.floor(low * 1e3 + 1e-6) / 1e3:g} and {math.ceil(high * 1e3 - 1e-6) / 1e3:g}"
        message = f"{title} is only known to lie between {span}, because {who} share bins. {REMEDY}"
        warn_caller(message, BinningWarning)
