"""The Numba loops. Numba is imported on first use, so loading and merging never pay for it."""

import importlib
import threading
from typing import TYPE_CHECKING

from streammetrics.locks import hold_across_fork

if TYPE_CHECKING:
    from streammetrics.kernels.binary import count_binary
    from streammetrics.kernels.columns import (
        add_cells,
        count_wide,
        outcome_cells,
        score_cells,
        softmax,
    )
    from streammetrics.kernels.ranking import ranking_sums

__all__ = [
    "add_cells",
    "count_binary",
    "count_wide",
    "outcome_cells",
    "ranking_sums",
    "score_cells",
    "softmax",
]

_importing = threading.RLock()
hold_across_fork(_importing)

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        with _importing:
            for module in ("binary", "columns", "ranking"):
                found = vars(importlib.import_module(f"{__name__}.{module}"))
                globals().update({key: found[key] for key in __all__ if key in found})
        return globals()[name]
