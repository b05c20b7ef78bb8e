"""Segmentation, language models, recommenders and training, beside what each would use."""

import statistics
import time
from functools import partial

import numpy as np
import pandas as pd
import torch
from torchmetrics.classification import BinaryAUROC, MulticlassJaccardIndex

import streammetrics as sm
from benchmarks.racing import OURS, Race, agreeing, in_turn, timed
from benchmarks.rows import user_rows
from streammetrics.integrations.torch import TorchMetric

MEANS = ["ndcg@top=10", "f1", "miscalibration"]


def mean_iou(from_logits, _):
    torch.manual_seed(0)
    batches = []
    for _ in range(3):
        y = torch.randint(150, (4, 8, 8)).repeat_interleave(32, 1).repeat_interleave(32, 2)
        own = torch.full((4, 1, 256, 256), 3.0)
        logits = torch.randn(4, 150, 256, 256).scatter_add_(1, y[:, None], own)
        y[:, :13] = 255
        batches.append((y, logits if from_logits else logits.argmax(1)))
    ours = sm.MulticlassMetrics(150, curves=False, ignore_label=255)
    peer = MulticlassJaccardIndex(150, ignore_index=255, validate_args=False)
    runs = in_turn(ours.update, batches), in_turn(peer.update, [each[::-1] for each in batches])
    agreeing(
        lambda: runs[0]() or ours.iou(), lambda: runs[1]() or peer.compute().item(), within=1e-5
    )
    return runs


def per_user(_):
    y, s, user = user_rows()
    rows = pd.DataFrame({"y": y, "s": s, "user": user})

    def ours(name):
        users = sm.Segments(sm.BinaryMetrics(), max_segments=100_000)
        users.update(rows.y, rows.s, key=rows.user)
        return users.mean(name)

    def by_ranks():
        ranked = rows.assign(rank=rows.groupby("user").s.rank() * rows.y).groupby("user")
        sums = ranked.agg(n=("y", "size"), p=("y", "sum"), ranks=("rank", "sum")).query("0 < p < n")
        n, p = sums.n, sums.p.astype(float)
        return np.average((sums.ranks - p * (p + 1) / 2) / (p * (n - p)), weights=n)

    return [*agreeing(partial(ours, "roc_auc"), by_ranks), *(partial(ours, n) for n in MEANS)]


IOU = [OURS, "torchmetrics, unchecked"]
test = timed(
    Race(
        "Mean IoU, 150 classes, 4 images of 256², from logits",
        IOU,
        partial(mean_iou, True),
        calls=3,
    ),
    Race("The same, from predicted masks", IOU, partial(mean_iou, False), calls=3),
    Race(
        "Mean AUC of 100,000 users, 2,000,000 rows",
        [OURS, "pandas, by ranks", *(f"ours, `{name}`" for name in MEANS)],
        per_user,
        3,
    ),
)


def test_a_vocabulary(figure):
    metrics = sm.MulticlassMetrics(50_257, curves=False)
    tokens = np.random.default_rng(0).zipf(1.2, (2, 1_000_000)) % 50_257
    metrics.update(*tokens)
    figure("50,257 classes without curves, 1,000,000 tokens", f"{metrics.nbytes / 1e6:.1f} MB")


def test_share_of_a_training_step(figure):
    torch.set_num_threads(1)
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    model = torch.nn.Sequential(linear(784, 256), relu(), linear(256, 256), relu(), linear(256, 1))
    steps, plain = torch.optim.Adam(model.parameters(), lr=1e-3), sm.BinaryMetrics(from_logits=True)
    updates = {
        "BinaryMetrics": lambda logits, y: plain.update(y, logits),
        "TorchMetric": TorchMetric(plain).update,
        "torchmetrics BinaryAUROC": BinaryAUROC(thresholds=200).update,
    }
    shares = {name: [] for name in updates}
    for _ in range(300):
        for name, update in updates.items():
            x, y = torch.randn(256, 784), torch.randint(2, (256,))
            start = time.perf_counter()
            steps.zero_grad()
            logits = model(x)[:, 0]
            torch.nn.functional.binary_cross_entropy_with_logits(logits, y.float()).backward()
            steps.step()
            stepped = time.perf_counter()
            update(logits, y)
            shares[name].append((time.perf_counter() - stepped) / (stepped - start))
    medians = (f"{name} {statistics.median(values):.1%}" for name, values in shares.items())
    figure(
        "`update`, as a share of an Adam step of a 784-256-256-1 MLP at batch 256",
        ", ".join(medians),
    )
