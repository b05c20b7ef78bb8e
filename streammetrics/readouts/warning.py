"""Saying so when shared cells leave a value open."""

import math

import numpy as np

from streammetrics.runtime.aliases import Floats
from streammetrics.runtime.warn import warn_caller

WIDE = 0.01
REMEDY = (
    "If the scores that share a bin are tied, the value is right. If not, count them with "
    "exact=True (--exact), or choose bins where they crowd, such as Bins.uniform(n, low, high)"
)


class BinningWarning(UserWarning):
    """A read-out may be off by over 0.01, because different scores may share a bin.

    The message gives the bounds and the remedy. To make it an error:

    >>> import warnings
    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics(exact=False)
    >>> m.update([0, 1], [700.0, 700.001])
    >>> with warnings.catch_warnings(action="error", category=BinningWarning):
    ...     m.roc_auc()  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    streammetrics.BinningWarning: ROC AUC is only known to lie between 0 and 1...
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
