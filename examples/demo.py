"""Merge two workers' shards and compare with scikit-learn; then outgrow the exact store."""

import multiprocessing
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import train_test_split

import streammetrics as sm
from streammetrics.report import write_report

BATCH = 64


def evaluate(model, images, labels, shard):
    metrics = sm.BinaryMetrics(thresholds=[0])  # The scores are margins, so 0 divides them.
    for start in range(0, len(labels), BATCH):
        batch = slice(start, start + BATCH)
        metrics.update(labels[batch], model.decision_function(images[batch]))
    metrics.save(shard)


def beside_scikit_learn(metrics, labels, scores):
    bounds = "" if metrics.is_exact else "  Bounds"
    print(f"{'':18}{'streammetrics':>16}{'scikit-learn':>16}{bounds}")
    for title, name, oracle in [
        ("ROC AUC", "roc_auc", roc_auc_score),
        ("Average precision", "average_precision", average_precision_score),
    ]:
        low, high = getattr(metrics, f"{name}_bounds")()
        bounds = "" if metrics.is_exact else f"  {low:.6f} to {high:.6f}"
        print(f"{title:18}{getattr(metrics, name)():16.12f}{oracle(labels, scores):16.12f}{bounds}")


def long_stream():
    """Energies: a narrow range far from 0 and 1, where fixed bins would give an AUC of 0.5."""
    rng = np.random.default_rng(0)
    labels = rng.random(2_000_000) < 0.1
    scores = rng.normal(2302.6 + 0.0026 * labels, 0.002)
    metrics = sm.BinaryMetrics()
    for batch in zip(np.split(labels, 200), np.split(scores, 200), strict=True):
        metrics.update(*batch)
    print(
        f"\nA stream of {metrics.count:,} distinct scores near 2302.6: is_exact is "
        f"{metrics.is_exact}, and it takes {metrics.nbytes / 1e6:.1f} MB."
    )
    beside_scikit_learn(metrics, labels, scores)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    images, digits = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        images, digits == 5, test_size=0.8, random_state=0
    )
    model = SGDClassifier(random_state=0).fit(train_x, train_y)

    shards = [folder / f"worker-{worker}.npz" for worker in range(2)]
    jobs = zip(
        [model] * 2, np.array_split(test_x, 2), np.array_split(test_y, 2), shards, strict=True
    )
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.starmap(evaluate, jobs)
    merged = sm.merge(map(sm.load, shards))

    scores = model.decision_function(test_x)
    print("Is it a 5? Merged from two workers:", merged.summary(), "", sep="\n")
    beside_scikit_learn(merged, test_y, scores)
    write_report(merged, folder / "report.html", title="Is it a 5?")
    print(f"\nThe report is in {folder / 'report.html'}")
    long_stream()


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo"))
