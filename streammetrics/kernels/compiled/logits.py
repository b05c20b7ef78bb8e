"""From logits to probabilities."""

import numpy as np

from streammetrics.kernels.compiled.policy import kernel
from streammetrics.runtime.aliases import Array


@kernel
def below_top(logits: Array) -> Array:
    shifted = np.empty(logits.shape, np.float64)
    for row in range(logits.shape[0]):
        top = logits[row, 0]
        for column in range(logits.shape[1]):
            top = max(top, logits[row, column])
        for column in range(logits.shape[1]):
            logit = logits[row, column]  # The test keeps inf - inf from giving NaN.
            shifted[row, column] = 0.0 if logit == top else np.float64(logit) - np.float64(top)
    return shifted


@kernel
def normalise(values: Array) -> None:
    for row in range(values.shape[0]):
        total = 0.0
        for column in range(values.shape[1]):
            total += values[row, column]
        for column in range(values.shape[1]):
            values[row, column] /= total
