"""Classification metrics on streams: update per batch, merge across workers, read at any time."""

import importlib
from typing import TYPE_CHECKING

from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.comparing import compare
from streammetrics.accumulators.mergeable import merge
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.accumulators.scoring import score
from streammetrics.accumulators.segments import Segments
from streammetrics.accumulators.stored import from_bytes, load
from streammetrics.binning.bins import Bins
from streammetrics.monitor.decay import Decay
from streammetrics.monitor.drift import ScoreHistogram, drift, estimate
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.monitor.window import Window
from streammetrics.readouts.confusion import Confusion
from streammetrics.readouts.warning import BinningWarning
from streammetrics.runtime.threads import set_max_threads
from streammetrics.warming import warm_up

if TYPE_CHECKING:
    from streammetrics.evaluation import Evaluation, evaluate
    from streammetrics.snapshots.reader import load_folder
    from streammetrics.snapshots.writer import Snapshots

__version__ = "0.2.0"

__all__ = [
    "BinaryMetrics",
    "BinningWarning",
    "Bins",
    "Confusion",
    "Decay",
    "Evaluation",
    "LabelJoin",
    "MulticlassMetrics",
    "MultilabelMetrics",
    "ScoreHistogram",
    "Segments",
    "Snapshots",
    "Window",
    "compare",
    "drift",
    "estimate",
    "evaluate",
    "from_bytes",
    "load",
    "load_folder",
    "merge",
    "score",
    "set_max_threads",
    "warm_up",
]

# These bring in much that an accumulator has no use for, so they are imported when first named.
_BEYOND_THE_CORE = {
    "Evaluation": "evaluation",
    "evaluate": "evaluation",
    "Snapshots": "snapshots.writer",
    "load_folder": "snapshots.reader",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _BEYOND_THE_CORE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_BEYOND_THE_CORE[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
