"""How often intervals and verdicts are right, where the truth is known."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy import integrate
from scipy.stats import norm

import streammetrics as sm
from tests.populations import Binormal, Classes, Labels, coverage

USERS, ROWS_EACH = 200, 20
SHIFT = 1.5
TRIALS = 500
OF_BINARY = [
    *("roc_auc", "average_precision", "recall", "precision", "f1", "ks"),
    *("fpr@tpr=0.9", "tpr@fpr=0.01", "log_loss"),
]
OF_CLASSES = ["roc_auc", "average_precision", "recall", "precision", "f1"]


def clustered_trial(seed, cluster):
    """Whether two equally good models are called different; whether the interval of the total's
    AUC holds the truth; and whether that of a segment does.

    A user's rows tend to have one label, and each model has its own bias about each user.
    """
    rng, user = np.random.default_rng(seed), np.arange(USERS * ROWS_EACH) // ROWS_EACH
    y = rng.random(len(user)) < rng.beta(0.5, 0.5, USERS)[user]
    old, new = y + (rng.normal(size=(2, USERS))[:, user] + rng.normal(size=(2, len(y)))) / 2**0.5
    rows = pd.DataFrame({"y": y, "old": old, "new": new, "user": user, "half": user % 2})
    found = sm.evaluate(rows, label="y", score=["old", "new"], by="half", cluster=cluster).to_dict()
    model, truth = found["models"]["new"], norm.cdf(2**-0.5)
    ranges = (row["intervals"]["roc_auc"] for row in (model, model["segments"][0]))
    different = found["differences"][0]["verdict"] != "not shown to differ"
    return [different, *(low <= truth <= high for low, high in ranges)]


def intervals_cover(positives, negatives, trials):
    """By read-out, the share of segments whose interval holds the truth, for binormal scores."""
    rng, y = np.random.default_rng(0), np.tile(np.arange(positives + negatives) < positives, trials)
    rows = {"y": y, "p": rng.normal(SHIFT * y), "trial": np.arange(trials).repeat(len(y) // trials)}

    def precision(t):
        return 1 / (1 + negatives / positives * np.exp(norm.logsf(t) - norm.logsf(t - SHIFT)))

    recall = norm.sf(0.5 - SHIFT)
    truths = {
        "roc_auc": norm.cdf(SHIFT / 2**0.5),
        "average_precision": integrate.quad(lambda t: precision(t) * norm.pdf(t - SHIFT), -9, 11)[
            0
        ],
        "recall": recall,
        "f1": 2 / (1 / recall + 1 / precision(0.5)),
        "fpr@tpr=0.9": norm.sf(SHIFT + norm.ppf(0.1)),
        "ks": 2 * norm.cdf(SHIFT / 2) - 1,
    }
    frame = sm.evaluate(
        pd.DataFrame(rows), label="y", score="p", by="trial", metric=list(truths)
    ).to_frame()[1:]
    return {
        name: ((frame[f"{name}.low"] <= x) & (x <= frame[f"{name}.high"])).mean()
        for name, x in truths.items()
    }


def binormal(positives):
    """A weak model, a good one whose positives spread twice as widely, and a very good one."""
    negatives = max(200, 10 * positives)
    return [Binormal(positives, negatives, *model) for model in [(0.6, 1), (0.9, 2), (0.98, 1)]]


def of_classes(positives):
    return [Classes(positives, 4, 1.5), Classes(positives, 20, 2, 1), Labels(positives, 6, 1.5)]


def print_coverage(populations, sizes, names):
    """Each entry is the lowest and the mean over the populations, with and without weights."""
    print(f"\n| Positives | {' | '.join(f'`{name}`' for name in names)} |")
    print("|---" * (len(names) + 1) + "|")
    with ProcessPoolExecutor() as pool:
        for positives in sizes:
            jobs = [
                pool.submit(coverage, population, names, TRIALS, weighted)
                for population in populations(positives)
                for weighted in (False, True)
            ]
            shares = 100 * np.array([[*job.result().values()] for job in jobs])
            entries = (f"{each.min():.1f}, {each.mean():.1f}" for each in shares.T)
            print(f"| {positives:,} | {' | '.join(entries)} |", flush=True)


def main():
    print_coverage(binormal, (5, 10, 30, 300, 3000), OF_BINARY)
    print_coverage(of_classes, (5, 30, 300), OF_CLASSES)
    print("\n| `--cluster` | Called different | AUC covered | In a segment |\n|---|---|---|---|")
    for cluster in (None, "user"):
        shares = np.mean([clustered_trial(seed, cluster) for seed in range(300)], axis=0)
        print(f"| {'with' if cluster else 'without'} | {' | '.join(f'{x:.1%}' for x in shares)} |")
    for sizes in [(10, 200), (2000, 8000)]:
        shares = intervals_cover(*sizes, trials=TRIALS)
        print(sizes, ", ".join(f"{name} {share:.1%}" for name, share in shares.items()))


if __name__ == "__main__":
    main()
