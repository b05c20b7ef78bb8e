"""From a score per class to probabilities, and to the predicted class."""

import numpy as np

from streammetrics import kernels
from streammetrics.inputs.arrays import as_floats, in_order_of
from streammetrics.runtime.aliases import Array

_SCORES_PER_CHUNK = 1 << 20
_LEAST_PLANE = 64
_LEAST_ROWS = 8  # The kernel reads so many at once.


def top_classes(scores: Array) -> Array:
    """Reduce the last axis to length 1: the top score's position, or -1 where there is a NaN."""
    tops, width = np.empty(scores.shape[:-1], np.int32), scores.shape[-1]
    if not tops.size:
        return tops[..., None]
    planar = scores.ndim > 2 and tops[0].size >= _LEAST_PLANE
    if planar and np.moveaxis(scores[0], -1, 0).flags.c_contiguous:
        for image, out in zip(scores, tops, strict=True):
            kernels.top_of_planes(
                _ranked(np.moveaxis(image, -1, 0)).reshape(width, -1), out.reshape(-1)
            )
    else:
        step = max(max(_SCORES_PER_CHUNK, _LEAST_ROWS * width) // scores[0].size, 1)
        for start in range(0, len(scores), step):
            some, out = scores[start : start + step], tops[start : start + step]
            kernels.top_of_rows(_ranked(some).reshape(-1, width), out.reshape(-1))
    return tops[..., None]


def softmax(logits: Array) -> Array:
    """Row-wise, in float64, so that confident rows keep their order."""
    values = kernels.below_top(logits)
    with np.errstate(under="ignore"):
        np.exp(values, out=values)  # NumPy's exp is vectorised; Numba's is not.
    kernels.normalise(values)
    return values


def _ranked(scores: Array) -> Array:
    return in_order_of(scores, as_floats(scores))
