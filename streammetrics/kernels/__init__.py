"""The Numba loops. Numba is imported on first use, so loading and merging never pay for it."""

import importlib
import math
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from streammetrics.kernels import plain
from streammetrics.runtime.forks import lock_held_across_forks
from streammetrics.runtime.signals import off_main_thread

if TYPE_CHECKING:
    from streammetrics.kernels.argmax import (
        outcome_cells,
        pair_outcomes,
        row_decisions,
        top_of_planes,
        top_of_rows,
    )
    from streammetrics.kernels.binary import count_binary, sift_binary
    from streammetrics.kernels.columns import add_cells, score_cells
    from streammetrics.kernels.fingerprints import number_fingerprints, text_fingerprints
    from streammetrics.kernels.logits import softmax
    from streammetrics.kernels.lookup import count_known, count_paged, index_scores
    from streammetrics.kernels.ranking import placement_sums, ranking_sums
    from streammetrics.kernels.sorting import dealt, sorted_cells
    from streammetrics.kernels.waiting import index_waiting, meet, take_oldest

__all__ = [
    "add_cells",
    "count_binary",
    "count_known",
    "count_paged",
    "dealt",
    "index_scores",
    "index_waiting",
    "meet",
    "number_fingerprints",
    "outcome_cells",
    "pair_outcomes",
    "placement_sums",
    "ranking_sums",
    "row_decisions",
    "score_cells",
    "sift_binary",
    "softmax",
    "sorted_cells",
    "take_oldest",
    "text_fingerprints",
    "top_of_planes",
    "top_of_rows",
]

_MODULES = (
    "argmax",
    "binary",
    "columns",
    "fingerprints",
    "logits",
    "lookup",
    "ranking",
    "sorting",
    "waiting",
)
_importing = lock_held_across_forks()

# NumPy gets through this many scores in less time than even cached kernels take to load.
_PATIENCE = 1 << 21
_CALL_COST = 512  # In scores.
_work: float = 0


def worth_it(scores: int, *, shortcut: bool = False) -> bool:
    """Whether to use kernels for so many scores: they are loaded, or the work has added up.

    The scores of a `shortcut` that is not taken add up later, where NumPy counts them.
    """
    global _work
    total = _work + scores + _CALL_COST
    _work = total - scores if shortcut else total
    return total > _PATIENCE


def suited_to(scores: int) -> ModuleType:
    """This module where that is `worth_it`, and else `plain`."""
    return sys.modules[__name__] if worth_it(scores) else plain


def suited_to_reading(cells: int, columns: int) -> ModuleType:
    """A cell costs a quarter of a score to be counted, and each column a call."""
    return suited_to(cells // 4 + _CALL_COST * (columns - 1))


def _import_all() -> None:
    global _work
    with _importing:
        _work = math.inf
        for module in _MODULES:
            found = vars(importlib.import_module(f"{__name__}.{module}"))
            globals().update({key: found[key] for key in __all__ if key in found})


if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        off_main_thread(_import_all)
        return globals()[name]
