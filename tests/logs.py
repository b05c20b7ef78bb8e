"""A log with two models, and options that use all of its columns."""

import numpy as np
import pandas as pd

from tests.support import shared

_rng, _row = np.random.default_rng(0), np.arange(2000)
_y = (_rng.random(2000) < 0.3).astype(int)
LOG = pd.DataFrame(
    {
        "id": _row,
        "y": _y,
        "old": (1 / (1 + np.exp(-_rng.normal(_y - 0.5)))).round(4),
        "new": (1 / (1 + np.exp(-_rng.normal(2 * _y - 1)))).round(4),
        "country": _rng.choice(np.array(["de", "fr", None], object), 2000),
        "age": _rng.integers(10, 60, 2000),
        "user": _rng.integers(300, size=2000),
        "when": pd.Timestamp("2024-03-01") + pd.to_timedelta(2 * _row, "min"),
    }
)
OPTIONS = {
    "label": "y",
    "score": ["old", "new"],
    "by": ["country", "age"],
    "bands": "age=30",
    "time": "when",
    "metric": ["mcc", "fpr@tpr=0.9"],
}


def flags(keywords):
    """The same as options of `eval`."""
    pairs = [(k, v) for k, given in keywords.items() for v in np.atleast_1d(given).tolist()]
    return [f"--{key.replace('_', '-')}={value}" for key, value in pairs]


EMPLOYMENT = {"label": "employed", "score": "predicted_probability"}


def employment():
    return pd.read_parquet(shared("data/employment_MA_reference.pq"))


def weekly_employment():
    """In 26 weeks, of which the last starts on 2024-06-24."""
    rows = employment()
    days = np.arange(len(rows)) * 26 // len(rows) * 7
    return rows.assign(week=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
