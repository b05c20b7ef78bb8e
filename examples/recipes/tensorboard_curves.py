"""Curves in TensorBoard, whose PR dashboard takes counts at evenly spaced thresholds.

For scores that crowd near 0, log the library's own plot as a figure instead.
"""

import numpy as np
from sklearn.metrics import precision_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray
from torch.utils.tensorboard import SummaryWriter

import streammetrics as sm
from streammetrics.report import plot_pr

rng = np.random.default_rng(0)
scores = rng.random(1000)
labels = rng.random(1000) < scores
metrics = sm.BinaryMetrics()
metrics.update(labels, scores)

points = [metrics.confusion(threshold) for threshold in np.linspace(0, 1, 101)]
names = ("tp", "fp", "tn", "fn", "precision", "recall")
columns = [np.nan_to_num([getattr(point, name) for point in points]) for name in names]
with SummaryWriter("runs") as writer:
    writer.add_pr_curve_raw("pr", *columns, global_step=1, num_thresholds=101)
    writer.add_figure("pr plot", plot_pr(metrics).figure, global_step=1)

logged = make_ndarray(EventAccumulator("runs").Reload().Tensors("pr")[0].tensor_proto)
assert abs(logged[4, 50] - precision_score(labels, scores >= 0.5)) < 1e-6
