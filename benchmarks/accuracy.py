"""Print the figures of docs/reference/accuracy.md. The shapes and data come from ../shared."""

import numpy as np
import pandas as pd
import torch
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.metrics import average_precision_score, roc_auc_score
from torchmetrics.functional.classification import binary_auroc

import streammetrics as sm
from streammetrics.accumulators.base import tally_of
from streammetrics.binning.levels import GRID
from tests.support import binary, filled, score_shapes, shared

SEEDS = 5
DRAWS = 20
TRIALS = 1000


def errors(m, y, s):
    """The AUC's error, the width of its bounds, and the error of average precision."""
    auc, precision = roc_auc_score(y, s), average_precision_score(y, s)
    (low, high), (least, most) = m.roc_auc_bounds(), m.average_precision_bounds()
    assert low - 1e-14 <= auc <= high + 1e-14
    assert least - 1e-14 <= precision <= most + 1e-14
    return np.abs([m.roc_auc() - auc, high - low, m.average_precision() - precision])


def text(figures):
    return " | ".join(f"{figure:.0e}" if figure else "0" for figure in figures)


def kept_as(m):
    return {0: "exact", GRID: "grid"}.get(tally_of(m).store.level, "finer")


def shapes():
    print("| Shape | Cells | AUC error | AUC bounds' width | AP error | torchmetrics' AUC error |")
    print("|---|---|---|---|---|---|")
    largest = 0
    for name in score_shapes().SHAPES:
        found = []
        for seed in range(SEEDS):
            y, s = score_shapes().draw(name, seed=seed)
            m = binary(y, s)
            largest = max(largest, m.nbytes)
            peer = binary_auroc(torch.tensor(s), torch.tensor(y).long(), thresholds=200).item()
            found.append([*errors(m, y, s), abs(peer - roc_auc_score(y, s))])
        print(f"| `{name}` | {kept_as(m)} | {text(np.max(found, axis=0))} |")
    print(f"\nThe largest took {largest / 1e6:.1f} MB")


def rarest_positives():
    samples = (score_shapes().draw("fraud", seed=seed) for seed in range(12))
    found = sorted(errors(binary(y, s), y, s)[2] for y, s in samples)
    print(f"\nAP errors of `fraud`: {text(found)}")


def offsets():
    """Normal scores of any sign and scale, by how many deviations they lie from zero."""
    print("\n| Deviations from zero | AUC error | AP error |\n|---|---|---|")
    rng = np.random.default_rng(0)
    for low, high in [(0, 1), (1, 4), (4, 100), (100, 1e12)]:
        found = []
        for _ in range(DRAWS):
            y, scale = rng.random(1_000_000) < 0.1, 10 ** rng.uniform(-6, 12)
            offset = rng.uniform(low, high) if high < 100 else low * (high / low) ** rng.random()
            s = scale * rng.normal(rng.choice([-1, 1]) * offset + 1.3 * y)
            found.append(errors(binary(y, s), y, s)[::2])
        print(f"| {low:g} to {high:g} | {text(np.max(found, axis=0))} |")


def real_scores():
    def table(name, label, score, read=pd.read_csv):
        rows = read(shared(f"data/{name}"))
        return rows[label], rows[score]

    def array(name):
        return np.load(shared(f"data/{name}.npy"))

    logits = array("cifar10_resnet20_scores").astype(np.float64)
    files = {
        "employment": table(
            "employment_MA_reference.pq", "employed", "predicted_probability", pd.read_parquet
        ),
        "IMDB": (array("imdb_test_set_original_labels"), array("imdb_test_set_pyx")[:, 1]),
        "taxi": table("numenta_nyc_taxi.csv", "label", "anomaly_score"),
        "CIFAR-10": (np.eye(10)[array("cifar10_resnet20_targets")], softmax(logits, axis=1)),
        "ECG": (pd.read_csv(shared("data/ecg_gold_standard.csv")), array("ecg_model_1")),
    }
    right = logits.argmax(1) == array("cifar10_resnet20_targets")
    files["CIFAR-10 energies"] = right, 1000 * logsumexp(logits / 1000, axis=1)
    print("\n| Scores | Rows | Cells | AUC error | AUC bounds' width | AP error |")
    print("|---|---|---|---|---|---|")
    for name, (y, s) in files.items():
        m = binary(y, s) if s.ndim == 1 else filled(sm.MultilabelMetrics(s.shape[1]), y, s)
        print(f"| {name} | {m.count:,} | {kept_as(m)} | {text(errors(m, y, s))} |")


def comparisons():
    """Two correlated models, of which one is a little better."""
    rng, truth = np.random.default_rng(1), np.diff(norm.cdf(np.array([1, 1.1]) / np.sqrt(2)))[0]
    for positives, rows in [(5, 200), (600, 2000)]:
        y, held, delong = np.arange(rows) < positives, 0, 0
        for _ in range(TRIALS):
            noise = rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], rows)
            buckets = rng.permutation(rows) % 100
            a, b = (
                filled(sm.Segments(sm.BinaryMetrics()), y, scores, key=buckets)
                for scores in (1.1 * y + noise[:, 0], y + noise[:, 1])
            )
            _, low, high = sm.compare(a, b)
            least, most = b.total().roc_auc_interval(method="delong")
            held, delong = (
                held + (low <= truth <= high),
                delong + (least <= norm.cdf(2**-0.5) <= most),
            )
        print(f"{positives} positives: compare {held / TRIALS:.1%}, DeLong {delong / TRIALS:.1%}")


def estimates():
    rows = pd.read_parquet(shared("data/employment_MA_reference.pq")).sample(frac=1, random_state=0)
    before, after = rows[:34_000], rows[34_000:]
    reference = binary(before.employed, before.predicted_probability)
    print(f"\nReference AUC {reference.roc_auc():.3f}")
    print("| Mostly aged | PSI | Estimated AUC | Actual AUC |\n|---|---|---|---|")
    for ages in [(0, 25), (25, 55), (55, 100)]:
        shifted = after[after.AGEP.between(*ages) | (np.arange(len(after)) % 10 == 0)]
        actual = binary(shifted.employed, shifted.predicted_probability)
        traffic = filled(sm.ScoreHistogram(), shifted.predicted_probability)
        figures = (
            sm.drift(reference, traffic).psi,
            sm.estimate(reference, traffic).roc_auc(),
            actual.roc_auc(),
        )
        print("| {} to {} | {:.2f} | {:.3f} | {:.3f} |".format(*ages, *figures))


if __name__ == "__main__":
    shapes()
    rarest_positives()
    offsets()
    real_scores()
    comparisons()
    estimates()
