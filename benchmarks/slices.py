"""How often the slice finder names a planted fault first, and how often it cries wolf.

Run it as ``python -m benchmarks.slices``.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import streammetrics as sm

COLUMNS = [f"c{n}" for n in range(15)]
USUAL_AUC, LOSS, SHARE = 0.85, 0.15, 0.03
QUESTIONS = {
    "weak": {"score": "new"},
    "worse": {"score": ["old", "new"]},
    "fell": {"score": "new", "time": "week"},
}


def table(seed, rows=200_000, planted=None, prevalence=0.2):
    """Ten columns of categories and five of numbers. The fault is where c0 is 0.

    That is 3% of the rows. One that "fell" is there in the last 4 of 12 weeks.
    """
    rng = np.random.default_rng(seed)
    found = {"c0": np.where(rng.random(rows) < SHARE, 0, rng.integers(1, 8, rows)).astype(np.int8)}
    for name, values in zip(COLUMNS[1:], (2, 3, 4, 6, 8, 12, 16, 24, 30), strict=False):
        found[name] = rng.choice(values, rows, p=rng.dirichlet([2] * values)).astype(np.int8)
    numbers = rng.normal, rng.random, rng.lognormal, rng.exponential, rng.standard_cauchy
    found |= {name: draw(size=rows) for name, draw in zip(COLUMNS[10:], numbers, strict=True)}
    y, week = rng.random(rows) < prevalence, rng.integers(12, size=rows)
    faulty = (found["c0"] == 0) & bool(planted) & ((week >= 8) | (planted != "fell"))
    shared = rng.normal(size=rows)
    for model, auc in (("old", USUAL_AUC), ("new", USUAL_AUC - LOSS * faulty)):
        found[model] = expit(
            2**0.5 * ndtri(auc) * y - 2 + 0.8 * shared + 0.6 * rng.normal(size=rows)
        )
    return pd.DataFrame(found | {"y": y, "week": 1_704_067_200 + 604_800 * week})


def found_in(rows, question):
    return sm.evaluate(rows, label="y", slices=COLUMNS, **QUESTIONS[question]).to_dict()["slices"]


def names_the_fault(seed, question, **shape):
    first = found_in(table(seed, planted=question, **shape), question)[:1]
    return [(each["column"], each["value"], each["verdict"]) for each in first] == [
        ("c0", "0", question)
    ]


def cries_wolf(seed, question, **shape):
    return bool(found_in(table(seed, **shape), question))


if __name__ == "__main__":
    print("| Question | Positives | Trials | Fault named first | Verdict with no fault |")
    print("|---|---|---|---|---|")
    cases = [("weak", 0.2, 200), ("weak", 0.02, 200), ("worse", 0.2, 60), ("fell", 0.2, 60)]
    for question, prevalence, trials in cases:
        named, cried = (
            np.mean([trial(seed, question, prevalence=prevalence) for seed in range(trials)])
            for trial in (names_the_fault, cries_wolf)
        )
        print(
            f"| {question} | {prevalence:.0%} | {trials} | {named:.1%} | {cried:.1%} |", flush=True
        )
