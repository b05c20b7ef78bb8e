import numpy as np


def binary_rows(rows, seed=0):
    """uint8 labels, half of them positive, and float32 probabilities."""
    rng = np.random.default_rng(seed)
    labels = rng.random(rows, np.float32) < 0.5
    logits = 1.2 * rng.standard_normal(rows, np.float32) + np.float32(1.4) * labels - 0.7
    return labels.astype(np.uint8), 1 / (1 + np.exp(-logits))


def user_rows():
    """2,000,000 rows of 100,000 users, in no order."""
    return *binary_rows(2_000_000), np.random.default_rng(1).integers(100_000, size=2_000_000)


def arrays(rows, batches):
    return [binary_rows(rows, seed) for seed in range(batches)]
