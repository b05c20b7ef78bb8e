"""Score held-out digits in two processes, merge their shards, and compare with scikit-learn."""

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
    print(f"{'':18}{'streammetrics':>14}{'scikit-learn':>14}")
    for name, ours, exact in [
        ("ROC AUC", merged.roc_auc(), roc_auc_score(test_y, scores)),
        ("Average precision", merged.average_precision(), average_precision_score(test_y, scores)),
    ]:
        print(f"{name:18}{ours:14.6f}{exact:14.6f}")
    write_report(merged, folder / "report.html", title="Is it a 5?")
    print(f"\nThe report is in {folder / 'report.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo"))
