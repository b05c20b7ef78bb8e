"""The figures of a live stream, for its whole window and for its latest steps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streammetrics.accumulators.base import Accumulator, look, tally_of
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import settings_of
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.analysis.breakdown import Part, as_text
from streammetrics.analysis.changes import SCOPES, Changes
from streammetrics.analysis.drift import Fit, estimate
from streammetrics.analysis.figures import Figures
from streammetrics.analysis.findings import SCORE_ENDS, by_class, headlines
from streammetrics.inputs.settings import Settings
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.histogram import Cut, histograms
from streammetrics.readouts.reading import Reading
from streammetrics.runtime.aliases import Floats, Json
from streammetrics.stores.tally import Tally


class Reader(NamedTuple):
    """How to read the total and each segment."""

    settings: Settings  # Those of the labelled rows, if there are any.
    threshold: float | None
    asked: Sequence[str]

    def slice(self, rows: Changes | None, scores: Changes, fit: Fit | None, usual: float) -> Json:
        found: Json = dict.fromkeys([*SCOPES, "fall", "chance", "lacking", "unmended_since"])
        found |= {"fall": rows.fall(), "chance": rows.at_chance(usual)} if rows else {}
        found |= {"lacking": rows.lacking(), "unmended_since": rows.unmended_since} if rows else {}
        for scope in SCOPES:
            labelled = rows.views.get(scope) if rows else None
            if labelled is not None or scope in scores.views:
                found[scope] = self._of_labels(labelled) | self._of_scores(scores, scope, fit)
        return found

    def _of_labels(self, view: Accumulator | None) -> Json:
        if view is None:
            return {"metrics": {}, "readouts": {}}
        figures = self.figures(view)
        metrics = headlines(figures) | figures.values(SCORE_ENDS * isinstance(view, BinaryMetrics))
        return {"metrics": metrics, "readouts": figures.values(self.asked)}

    def figures(self, view: Accumulator) -> Figures:
        return Figures(Part(view), self.threshold)

    def _of_scores(self, scores: Changes, scope: str, fit: Fit | None) -> Json:
        found: Json = dict.fromkeys(("scores", "distinct_scores", "flagged"), math.nan)
        found |= {"drift": scores.drifts.get(scope, [None])[0], "estimate": None}
        if (view := scores.views.get(scope)) is None:
            return found
        tally = tally_of(view)
        found["scores"] = tally.rows
        if tally.settings.task.curves:
            found["distinct_scores"] = int(tally.store.cells.lengths.max())
        if not self.settings.task.exclusive:
            found["flagged"] = float(self._flagged(view).mean())
        if fit:
            found["estimate"] = estimate(fit, view, self.threshold)
        return found

    def _flagged(self, view: Accumulator) -> Floats:
        """Per column, the share of rows that reach the threshold, or have it as their top class."""
        tally, settings = tally_of(view), self.settings
        if tally.settings.task.exclusive:
            at = look(view, lambda reading: reading.confusion)
            counts = np.array([at.tp, at.fp, at.fn, at.tn])
        else:
            thresholds = Reading(Tally.empty(settings), self.threshold).thresholds
            sign = settings.task.sign
            declared = tally.settings.thresholds if sign == tally.settings.task.sign else ()
            cuts = {each: Cut(each, tally.store, declared, sign) for each in thresholds}
            columns = histograms(tally.store, declared, sign)
            counts = np.array(
                [cuts[t].counts(c)[:4] for t, c in zip(thresholds, columns, strict=True)]
            ).T
        return np.asarray(ratio(counts[:2].sum(axis=0), counts.sum(axis=0)))

    def classes(self, rows: Changes | None, scores: Changes) -> list[Json]:
        traffic = scores.views["window"]
        labelled = rows.views["window"] if rows else None
        names = as_text(list(self.settings.task.columns or ()))
        found: list[Json] = [{"name": name} for name in names]
        if isinstance(labelled, PerClassMetrics):
            found = by_class(self.figures(labelled))
            # Scores alone do not say which class was on top.
            traffic = labelled if settings_of(labelled).task.exclusive else traffic
        shares = self._flagged(traffic).tolist() if found else []
        for place, (row, share) in enumerate(zip(found, shares, strict=True), 1):
            drifts = {scope: each[place] for scope, each in scores.drifts.items()}
            row |= {"flagged": share, "drift": dict.fromkeys(SCOPES) | drifts}
        return found
