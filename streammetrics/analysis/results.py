"""The one pass over models, segments and periods. All that is shown or tested comes from here."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import cast

from streammetrics.analysis import attention, drift, findings
from streammetrics.analysis.attention import Finding
from streammetrics.analysis.breakdown import Breakdown, Part
from streammetrics.analysis.differences import differences
from streammetrics.analysis.figures import Figures, has_interval, main_figure
from streammetrics.analysis.findings import Findings, affordable, finite
from streammetrics.analysis.gaps import Measured, gap
from streammetrics.analysis.notes import notes
from streammetrics.analysis.query import Query
from streammetrics.analysis.slices import slices
from streammetrics.inputs.thresholds import Threshold
from streammetrics.monitor.window import Window
from streammetrics.readouts import naming
from streammetrics.readouts.catalog import BOUNDED
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.histogram import histograms
from streammetrics.readouts.operating import Target
from streammetrics.tables.counts import PERIODS

_GAPS_OF_RATES = ("flagged", "recall", "fpr", "precision")
_MOST_GROUPS = 100  # Among more segments, gaps are mostly noise, and rates get one only if asked.
_SLICES_IN_ATTENTION = 3


class Results:
    """`found` has each model's findings. The live page asks for those `alone`, with no verdicts."""

    def __init__(self, models: Mapping[str, Breakdown], query: Query, alone: bool = False) -> None:
        self.models, self.query, self._alone = models, query, alone
        self._asked, self._ranged = query.asked, query.ranged
        self.thresholds: dict[str, Threshold] = {}
        self.found: dict[str, Findings] = {model: {} for model in models}
        self._measured = defaultdict[tuple[str, str], dict[str, Measured]](dict)
        self._design_effects = defaultdict[str, dict[str | None, float]](dict)
        totals = {model: self._total(model) for model in models}
        self.differences = list(self._compared(totals))
        self._segments()
        self._periods()
        for model, figures in totals.items():
            self.found[model]["notes"] = notes(models[model], figures, self.found[model])
        self.requirements = [
            test.judged(self.found, self.differences, query.min_rows) for test in query.requirements
        ]
        sliced = slices(models, totals) if self.has_slices else []
        self.slices = [each.facts for each in sliced]
        by = next((each.counts.by for each in models.values() if each.counts), None)
        news = [each for each in sliced if [each.facts["column"]] != by]
        urgent = [] if alone else [*self._attention(), *news[:_SLICES_IN_ATTENTION]]
        self.attention = attention.ranked(urgent)

    @property
    def has_slices(self) -> bool:
        return any(breakdown.slices for breakdown in self.models.values())

    def to_json(self) -> Findings:
        several = {"models": self.found, "differences": self.differences}
        found = several if len(self.found) > 1 else next(iter(self.found.values()))
        found = found | ({"slices": self.slices} if self.has_slices else {})
        gate = {"requirements": self.requirements} if self.requirements else {}
        return cast(Findings, finite(found | {"attention": self.attention} | gate))

    def figures(self, model: str, part: Part) -> Figures:
        return Figures(part, self.thresholds[model], not self.models[model].cluster)

    def of_part(self, model: str, part: Part) -> Findings:
        """For a segment in a period, which only pages and frames have."""
        return findings.of_part(self.figures(model, part), self._asked, self._ranged)

    def _total(self, model: str) -> Figures:
        breakdown, counts, found = self.models[model], self.models[model].counts, self.found[model]
        own = self.query.threshold_of(model, self.models)
        target: Findings = {}
        if own is None and counts:
            own = counts.targets.get(model)
            target = {"mixed_thresholds": True} if model in counts.mixed_thresholds else {}
        if isinstance(own, str):
            own, target["target"] = _aimed(breakdown.total, own)
        self.thresholds[model] = own
        figures, source = self.figures(model, breakdown.total), breakdown.total.source
        found |= findings.of_total(figures, self._asked, self._ranged, self.query.search) | target
        found["skipped"] = source.skipped
        found |= {"cluster": breakdown.cluster} if breakdown.cluster else {}
        found |= {"overflow": breakdown.overflow.counted} if breakdown.overflow else {}
        found |= {"dropped": source.dropped} if isinstance(source, Window) else {}
        if counts and (period := breakdown.period):
            found |= {"every": str(period), "timezone": period.timezone or "UTC"}
        if counts:
            found |= {"ignored": counts.ignored, "too_recent": counts.too_recent}
            found |= {"join": counts.join} if counts.join else {}
            found |= {"period_overflow": n} if (n := counts.overflow(PERIODS)) else {}
        self._note_design_effect(model, None, figures)
        return figures

    def _note_design_effect(self, model: str, segment: str | None, figures: Figures) -> None:
        if self.models[model].period and figures.task.labelled and not self._alone:
            self._design_effects[model][segment] = figures.design_effect(main_figure(figures.task))

    def _compared(self, totals: Mapping[str, Figures]) -> Iterator[Findings]:
        """Each later model against the first that has rows, if they are of one kind."""
        filled = [model for model, figures in totals.items() if figures.part.rows.count]
        for model in [] if self._alone else filled[1:]:
            ours, theirs = totals[model], totals[filled[0]]
            if ours.task.form != theirs.task.form or not ours.task.labelled:
                continue
            usual = ["accuracy", "f1"] * ours.task.exclusive + BOUNDED
            if (
                self.thresholds[model] != self.thresholds[filled[0]]
                or "target" in self.found[model]
            ):
                usual += ["precision", "recall"]
            asked = filter(has_interval, self._asked)
            names = list(dict.fromkeys([*affordable(ours.task, usual), *asked]))
            for name, row in zip(names, differences(ours, theirs, names), strict=True):
                up = naming.named(name, ours.task.form).higher_is_better
                yield {
                    "model": model,
                    "baseline": filled[0],
                    "metric": name,
                    "higher_is_better": up,
                } | row

    def _place(
        self, key: str, name: Findings, parts: Mapping[str, Part | None]
    ) -> dict[str, Figures]:
        """Add one segment or period to each model that has it, and to their differences."""
        figures = {model: self.figures(model, part) for model, part in parts.items() if part}
        for model, own in figures.items():
            row, left_out = findings.of_part(own, self._asked, self._ranged), own.part.left_out
            row["input_rows"] = own.part.counted + left_out.total()
            row |= {"left_out": dict(left_out)} if left_out else {}
            row |= {"classes_left_out": n} if (n := own.classes_left_out) else {}
            self.found[model].setdefault(key, []).append(name | row)
            rows = [each for each in self.differences if each["model"] == model]
            if rows and (theirs := figures.get(rows[0]["baseline"])):
                found = differences(own, theirs, [each["metric"] for each in rows])
                for overall, its in zip(rows, found, strict=True):
                    overall.setdefault(key, []).append(name | {"count": row["count"]} | its)
        return figures

    def _segments(self) -> None:
        for model, breakdown in self.models.items():
            self.found[model] |= {"segments": []} if breakdown.overflow else {}
        for name in dict.fromkeys(n for each in self.models.values() for n in each.segments):
            parts = {model: each.segments.get(name) for model, each in self.models.items()}
            for model, figures in self._place("segments", {"name": name}, parts).items():
                row = self.found[model]["segments"][-1]
                row["skipped"] = figures.part.rows.skipped
                self._note_design_effect(model, name, figures)
                if row["input_rows"] >= self.query.min_rows:
                    figures.intervals(metrics := self._gap_names(model))
                    for metric in metrics:
                        self._measured[model, metric][name] = Measured.of(figures, metric)
        for model, breakdown in self.models.items():
            for metric in self._gap_names(model):
                limits = naming.named(metric, breakdown.task.form).limits
                found = gap(self._measured[model, metric], limits)
                self.found[model].setdefault("gaps", {})[metric] = found

    def _gap_names(self, model: str) -> list[str]:
        task, found = self.models[model].task, self.found[model]
        if self._alone or not (task.labelled and "segments" in found):
            return []
        groups = task.form == "binary" and len(self.models[model].segments) <= _MOST_GROUPS
        asked = (n for n in self._asked if has_interval(n) and not isinstance(found[n], list))
        return list(dict.fromkeys([main_figure(task), *_GAPS_OF_RATES * groups, *asked]))

    def _periods(self) -> None:
        places = defaultdict[tuple[float, str], dict[str, Part | None]](dict)
        for model, breakdown in self.models.items():
            for start, part in breakdown.total.periods.items():
                assert breakdown.period
                places[start, breakdown.period.text_of(start)][model] = part
        for (_, text), parts in sorted(places.items()):
            for model, figures in self._place("periods", {"start": text}, parts).items():
                row, part = self.found[model]["periods"][-1], figures.part
                unlabelled = sum(
                    part.exceptions[why] for why in ("ignored", "unlabelled", "defaulted")
                )
                row["labelled"] = 1 - ratio(unlabelled, row["input_rows"])
        for model, breakdown in self.models.items():
            periods, found = breakdown.total.periods, self.found[model]
            if breakdown.task.curves and (older := drift.older_half(periods)):
                filled = [part for part in periods.values() if part.rows.count]
                moved = drift.drift(older.rows, Part.sum_of(filled[len(filled) // 2 :]).rows)[0]
                found["drift"] = moved | {"of": "the newer half of the periods against the older"}
                for row, part in (
                    () if self._alone else zip(found["periods"], periods.values(), strict=True)
                ):
                    row["drift"] = drift.between(older, part)

    def _attention(self) -> Iterator[Finding]:
        models = len(self.models)
        for place, (model, breakdown) in enumerate(self.models.items()):
            found, task = self.found[model], breakdown.task
            own = [*attention.drifted(found), *attention.weak(found, main_figure(task), models)]
            if model in self._design_effects:
                own += attention.falls(breakdown, self._design_effects[model], models)
            whose = {"model": model} if models > 1 else {}
            yield from (Finding(sure, whose | facts) for sure, facts in own)
            if not (place and breakdown.counts):  # A table's models all have the same rows.
                yield from attention.uncounted(found)
                yield from attention.uncounted_for_a_time(breakdown)
        yield from attention.worse(self.differences)


def _aimed(total: Part, text: str) -> tuple[float | list[float], Findings]:
    """The threshold that meets a target on all rows, for each label. Failing that, infinity."""
    reading = Figures(total).reading
    columns = histograms(reading.store, reading.settings.thresholds, reading.sign)
    points = list(map(Target.parse(text).point, columns))
    found = [point.threshold if point else reading.sign * math.inf for point in points]
    flagged = sum(point.tp + point.fp for point in points if point)
    facts = {
        "of": text,
        "met": all(points),
        "flagged": ratio(flagged, reading.tally.totals().sum()),
    }
    return found if reading.settings.task.columns else found[0], facts
