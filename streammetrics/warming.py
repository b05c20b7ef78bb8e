"""Having the usual compiled loops ready before any traffic comes."""

from itertools import product

import numpy as np

from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import holder_of
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.accumulators.segments import Segments
from streammetrics.kernels import loading
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.runtime.aliases import Array

_ROWS = 1 << 17  # Past the budget of exact scores.


def warm_up() -> None:
    """Load the compiled loops for the usual input now, and compile those that are not cached.

    Call it in an image's build to fill the cache, or at a server's start. It is never needed for a
    result: without it, and for other input, NumPy counts until the loops have come by themselves.

    >>> warm_up()
    """
    rng = np.random.default_rng(0)
    sides, ids = rng.random(_ROWS) < 0.5, np.arange(100)
    with loading.waiting():
        for real, whole in product((np.float32, np.float64), (np.int64, np.bool_)):
            labels: Array = sides.astype(whole)
            spread: Array = rng.random(_ROWS).astype(real)
            for scores in (spread, spread.round(2), spread + 64):
                binary = BinaryMetrics()
                for rows in (_ROWS, _ROWS, 256):
                    binary.update(labels[:rows], scores[:rows])
                binary.compute(metrics=["roc_auc.low", "average_precision"])
            Segments(binary.empty()).update(labels, spread, key=labels)
            columns = spread.reshape(-1, 4)
            for many, truth in (
                (MulticlassMetrics(4, exact=False), labels[::4]),
                (MulticlassMetrics(4, exact=False, from_logits=True), labels[::4]),
                (MultilabelMetrics(4, exact=False), labels.reshape(-1, 4)),
            ):
                many.update(truth, columns / columns.sum(axis=1, keepdims=True))
                many.compute()
        _as_tensors(sides.astype(np.int64), spread.astype(np.float32))
        join = LabelJoin(BinaryMetrics(), ttl=1)
        join.label(list(map(str, ids)), sides[ids])
        join.predict(ids, spread[ids], time=0)
        join.expire()


def _as_tensors(labels: Array, scores: Array) -> None:
    """Count by address, to the buffer and on the grid, without importing torch."""
    y_true, y_score = ((array.ctypes.data, 256, array.dtype) for array in (labels, scores))
    for rows in (256, _ROWS):
        binary = BinaryMetrics()
        binary.update(labels[:rows], scores[:rows])
        holder_of(binary).add_in_one_call(y_true, y_score, None, None, None, 256, scores.dtype)
