"""Segmentation, language models and recommenders, beside what each would use otherwise."""

import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torchmetrics.classification import MulticlassJaccardIndex

import streammetrics as sm
from benchmarks.rows import binary_rows, user_rows
from benchmarks.test_races import OURS, in_turn
from benchmarks.test_scale import process


@pytest.fixture(autouse=True)
def one_core():
    torch.set_num_threads(1)
    sm.set_max_threads(1)


@pytest.mark.parametrize("given", ["logits", "predicted masks"])
def test_mean_iou(race, given):
    torch.manual_seed(0)
    batches = []
    for _ in range(3):
        y = torch.randint(150, (4, 8, 8)).repeat_interleave(32, 1).repeat_interleave(32, 2)
        logits = torch.randn(4, 150, 256, 256).scatter_add_(
            1, y[:, None], torch.full((4, 1, 256, 256), 3.0)
        )
        y[:, :13] = 255
        batches.append((y, logits if given == "logits" else logits.argmax(1)))
    ours = sm.MulticlassMetrics(150, curves=False, ignore_label=255)
    peers = [MulticlassJaccardIndex(150, ignore_index=255, validate_args=v) for v in (True, False)]
    scores_first = [batch[::-1] for batch in batches]
    contenders = {
        OURS: in_turn(ours.update, batches),
        "torchmetrics MulticlassJaccardIndex": in_turn(peers[0].update, scores_first),
        "the same, validate_args=False": in_turn(peers[1].update, scores_first),
    }
    race(f"150 classes, 4 images of 256 x 256, from {given}", contenders, turns=10, calls=3)
    assert ours.iou() == pytest.approx(peers[0].compute().item(), abs=1e-5)


def test_a_vocabulary(figure):
    metrics = sm.MulticlassMetrics(50_257, curves=False)
    tokens = np.random.default_rng(0).zipf(1.2, (2, 1_000_000)) % 50_257
    metrics.update(*tokens)
    pairs = len(np.unique(tokens[0] * 50_257 + tokens[1]))
    figure(
        "50,257 classes without curves, 1,000,000 tokens",
        f"{metrics.nbytes / 1e6:.1f} MB for {pairs:,} pairs",
    )


def test_per_user_auc(race, figure):
    y, s, user = user_rows()
    rows = pd.DataFrame({"y": y, "s": s, "user": user})

    def ours():
        users = sm.Segments(sm.BinaryMetrics(), max_segments=100_000)
        users.update(rows.y, rows.s, key=rows.user)
        return users.mean("roc_auc")

    def by_ranks():
        ranked = rows.assign(rank=rows.groupby("user").s.rank() * rows.y).groupby("user")
        sums = ranked.agg(n=("y", "size"), p=("y", "sum"), ranks=("rank", "sum")).query("0 < p < n")
        n, p = sums.n, sums.p.astype(float)
        return np.average((sums.ranks - p * (p + 1) / 2) / (p * (n - p)), weights=n)

    assert ours() == pytest.approx(by_ranks(), abs=1e-9)
    race(
        "Mean AUC of 100,000 users, 2,000,000 rows",
        {OURS: ours, "pandas, by ranks": by_ranks},
        turns=5,
    )
    start = time.perf_counter()
    for _, group in rows[rows.user < 5000].groupby("user"):
        roc_auc_score(group.y, group.s) if group.y.nunique() == 2 else None
    figure(
        "pandas groupby and scikit-learn, on 5,000 of those users",
        f"{time.perf_counter() - start:.1f} s",
    )
    code = """
        import streammetrics as sm
        from benchmarks.rows import user_rows
        users, (y, s, user) = sm.Segments(sm.BinaryMetrics(), 100_000), user_rows()
        users.update(y, s, key=user)
        print(users.mean(), len(users), users.mean())
    """
    figure(
        "That mean in a new process, and again once split by user",
        "{:.1f} s, {:.0f} MB".format(*process(code)[:2]),
    )


def test_any_mean_over_users(race):
    y, s, user = user_rows()

    def mean(name):
        users = sm.Segments(sm.BinaryMetrics(), max_segments=100_000)
        users.update(y, s, key=user)
        return users.mean(name)

    names = ["roc_auc", "ndcg@top=10", "mrr", "hit_rate@top=10", "precision@top=5", "f1"]
    names += ["cost@fn=10", "min_cost@fn=10", "net_benefit", "log_loss", "miscalibration"]
    race("Means of 100,000 users", {name: partial(mean, name) for name in names}, turns=3)


def test_merging_segments_with_different_keys(race):
    y, s = binary_rows(100)

    def shard(number):
        segments = sm.Segments(sm.BinaryMetrics(), max_segments=100_000)
        segments.update(y, s, key=10 * number + np.arange(100) % 10)
        return segments.copy()

    shards = list(map(shard, range(10_000)))
    merges = {f"{n:,} shards": partial(sm.merge, shards[:n]) for n in (1000, 10_000)}
    race("Merging Segments of 10 keys each", merges, turns=3)
