"""Stands in for your own scoring job: it writes a label and two models' scores for each customer.

With BROKEN=Spain in the environment, the candidate has lost its skill in that country.
"""

import csv
import os
import sys

import numpy as np

ROWS = 20_000
rng = np.random.default_rng(0)
churned, noise = rng.random(ROWS) < 0.15, rng.normal(size=ROWS)
country = rng.choice(["France", "Germany", "Japan", "Spain"], ROWS, p=[0.3, 0.4, 0.2, 0.1])
skill = {"current": 1.4, "candidate": np.where(country == os.environ.get("BROKEN"), 0.9, 1.8)}
columns = {"churned": churned, "country": country, "tenure": rng.integers(120, size=ROWS)}
for model, separation in skill.items():
    evidence = separation * churned + 0.8 * noise + 0.6 * rng.normal(size=ROWS)
    columns[model] = 1 / (1 + np.exp(2 - evidence))

with open(sys.argv[1], "w", newline="") as file:
    csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
