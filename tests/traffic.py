"""Simulated traffic of a model, a minute at a time, and what may go wrong with it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

import streammetrics as sm
from streammetrics.snapshots.fleet import Fleet

START = 1_699_999_200  # On the hour.
SEGMENTS = ("de", "fr", "us")


@dataclass(frozen=True)
class Model:
    """Calibrated scores. Segments differ in their share of positives, and so in their scores."""

    rows: int = 1000  # A minute.
    prevalence: float = 0.01
    separation: float = 1.8  # An AUC of 0.9.
    segments: tuple = SEGMENTS
    noise: float = 0.0  # The share of positives that look like negatives.
    blind: tuple = ()  # Segments whose labels have little to do with their scores.
    shifted: tuple = ()  # Segments whose scores are higher, in the same order.
    score: float | None = None  # One score for every row.
    labelled: bool = True
    dead: tuple = ()  # Segments that get no rows.
    saturated: float = 0.0  # The share of scores, from the top, that are 0.99.

    def draw(self, rng, rows=None):
        rows = rng.poisson(self.rows) if rows is None else rows
        place = rng.integers(len(self.segments), size=rows)
        prior = self.prevalence * np.linspace(0.5, 1.5, len(self.segments))[place]
        key, y = np.array(self.segments)[place], rng.random(rows) < prior
        d = self.separation
        signal = rng.normal(d * (y & (rng.random(rows) >= self.noise)))
        s = expit(logit(prior) + d * signal - d * d / 2 + 1.5 * np.isin(key, self.shifted))
        y = np.where(
            np.isin(key, self.blind) & (rng.random(rows) < 0.7), rng.random(rows) < prior, y
        )
        if self.saturated:
            s = np.where(s > np.quantile(s, 1 - self.saturated), 0.99, s)
        s, alive = s if self.score is None else np.full(rows, self.score), ~np.isin(key, self.dead)
        return y[alive], s[alive], key[alive]

    def reference(self, rng, rows=100_000):
        y, s, key = self.draw(rng, rows)
        reference = sm.Segments(sm.BinaryMetrics())
        reference.update(y, s, key=key)
        return reference


class Service:
    """Counts all scores as they are made, and the labelled rows `lag` minutes later."""

    def __init__(self, rng, lag=0, start=START):
        self.rng, self.lag, self.now, self.unlabelled = rng, lag, start - 1e-3, []
        labelled = sm.Window(sm.BinaryMetrics(on_invalid="skip"), delay=60 * lag)
        self.rows = sm.Segments(labelled, names=["country"])
        self.scores = sm.Segments(
            sm.Window(sm.ScoreHistogram(on_invalid="skip")), names=["country"]
        )

    def run(self, model, minutes=1):
        for _ in range(minutes):
            self.now += 60
            y, s, key = model.draw(self.rng)
            self.scores.update(s, key=key, time=self.now)
            self.unlabelled.append((y, s, key, self.now))
            if len(self.unlabelled) > self.lag:
                y, s, key, made_at = self.unlabelled.pop(0)
                if model.labelled:
                    self.rows.update(y, s, key=key, time=made_at)
        return self

    def fleet(self):
        return Fleet(self.rows, self.scores, read_at=self.now)
