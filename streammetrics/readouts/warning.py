"""Saying so when shared cells leave a value open."""

import numpy as np

from streammetrics.readouts.confusion import Amount, is_open
from streammetrics.runtime.warn import warn_caller

WIDE = 0.01
REMEDY = (
    "If the scores that share a bin are tied, the value is right. If not, count them with "
    "exact=True (--exact), or choose bins where they crowd, such as Bins.uniform(n, low, high)"
)
THRESHOLD_REMEDY = (
    "Declare it before counting, with thresholds=[...] (--threshold), or count with exact=True"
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


def warn_of_bounds(
    title: str,
    value: Amount,
    low: Amount,
    high: Amount,
    rate: bool = False,
    who: str = "different scores",
) -> None:
    """Warn if they are wide, or leave open whether the value is defined."""
    if isinstance(low, np.ndarray):
        widest = int(np.argmax(np.nan_to_num(high - low)))
        title, value, low, high = (
            f"{title} of column {widest}",
            value[widest],
            low[widest],
            high[widest],
        )
    if high - low > WIDE * (abs(value) if abs(value) > 1 else 1) or (low == low and value != value):
        span = f"{np.floor(low * 1e3 + 1e-6) / 1e3:g} and {np.ceil(high * 1e3 - 1e-6) / 1e3:g}"
        cause = f"{who} share bins. {REMEDY}"
        if rate:
            refused = ", so it is NaN" * bool(is_open(value, low, high))
            cause = f"many scores share a bin with the threshold{refused}. {THRESHOLD_REMEDY}"
        warn_caller(f"{title} is only known to lie between {span}, because {cause}", BinningWarning)
