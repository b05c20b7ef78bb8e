"""A log that keeps one negative in ten has the right ROC AUC, and far too high a precision.

So weigh each negative by 10. Intervals then count the rows that were logged.
"""

import numpy as np
from sklearn.metrics import average_precision_score

import streammetrics as sm

rng = np.random.default_rng(0)
labels = rng.random(2_000_000) < 0.01
scores = rng.normal(2.0 * labels)
logged = labels | (rng.random(len(labels)) < 0.1)

metrics = sm.BinaryMetrics()
metrics.update(labels[logged], scores[logged], sample_weight=np.where(labels[logged], 1, 10))

assert abs(metrics.average_precision() - average_precision_score(labels, scores)) < 0.02
