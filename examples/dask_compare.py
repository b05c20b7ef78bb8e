"""Compare two models in one pass over a Dask DataFrame."""

import dask.dataframe
import numpy as np
import pandas as pd

import streammetrics as sm
from streammetrics.integrations.dask import accumulate

rng = np.random.default_rng(0)
clicked, noise = rng.random(200_000) < 0.1, rng.normal(size=200_000)
rows = pd.DataFrame({"clicked": clicked, "old": noise + clicked, "new": noise + 1.05 * clicked})
frame = dask.dataframe.from_pandas(rows.assign(bucket=rows.index % 100), npartitions=20)

models = accumulate(
    frame, sm.BinaryMetrics(), label="clicked", score={"old": "old", "new": "new"}, by="bucket"
)
print(sm.compare(models["new"], models["old"]))
