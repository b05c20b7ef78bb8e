"""All that an evaluation found: the source of its JSON, tables, frame, page and exit code."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from operator import itemgetter
from typing import cast

from streammetrics.accumulators.base import Accumulator, tally_of
from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.accumulators.segments import Segments
from streammetrics.report.differences import differences
from streammetrics.report.findings import Findings, describe, finite
from streammetrics.report.page import render
from streammetrics.report.parts import Parts, Place, unfold
from streammetrics.report.query import Query
from streammetrics.stores.tally import Tally
from streammetrics.tables.counts import PAIRED, PERIODS, SEGMENT_PERIODS, SEGMENTS, TOTAL, Counts
from streammetrics.tables.periods import Period

_JOIN_NOTES = {
    "unmatched_predictions": "{:,} prediction(s) have no label, and were left out.",
    "defaulted": "{:,} prediction(s) have no label, and got the default.",
    "unmatched_labels": "{:,} labelled id(s) have no prediction.",
    "repeated_predictions": "{:,} prediction(s) repeat an id, and each counts.",
    "repeated_labels": "{:,} label(s) repeat an id, which counts once.",
}


class Results:
    def __init__(self, counts: Counts, query: Query) -> None:
        self.counts, self.query = counts, query
        self.parts = {model: parts_of(counts, model) for model in counts.models}
        threshold, asked = query.threshold, query.asked
        facts: Findings = {"ignored": counts.ignored}
        facts |= {"join": counts.join} if counts.join else {}
        self.found: dict[str, Findings] = {
            model: describe(parts, threshold, query.search, asked=asked, ranged=query.ranged)
            | facts
            for model, parts in self.parts.items()
        }
        self.differences = differences(self.parts, threshold, asked)
        self.requirements = [
            test.judged(self.found, self.differences, query.min_rows) for test in query.requirements
        ]

    def to_json(self) -> Findings:
        several = {"models": self.found, "differences": self.differences}
        found = several if len(self.found) > 1 else next(iter(self.found.values()))
        gate = {"requirements": self.requirements} if self.requirements else {}
        return cast(Findings, finite(found | gate))

    def page(self, title: str, sources: Sequence[str]) -> str:
        return render(
            self.parts,
            self.found,
            title=title,
            differences=self.differences,
            sources=sources,
            requirements=self.requirements,
        )


def _items(state: Mergeable | None) -> Iterator[tuple[Hashable, Accumulator]]:
    return iter(()) if state is None else cast("Segments[Accumulator]", state).items()


def _by_segment(
    state: Mergeable | None, names: dict[Hashable, str]
) -> Iterator[tuple[str, float, Accumulator]]:
    """The parts of a crossed cut, less those of segments for which a merge had no room."""
    for key, part in _items(state):
        segment, other = cast(tuple[Hashable, float], key)
        if segment in names:
            yield names[segment], other, part


def parts_of(counts: Counts, model: str) -> Parts:
    states = counts.models[model]
    parts = unfold(counts.main(model), whole=states.get(TOTAL))
    names = dict(zip(parts.keys, (name for name, _ in parts.segments), strict=True))
    buckets: dict[Place, list[Tally]] = defaultdict(list)
    buckets[()] = [tally_of(bucket) for _, bucket in _items(states.get(PAIRED))]
    for name, _, bucket in _by_segment(states.get((*SEGMENTS, *PAIRED)), names):
        buckets["segment", name].append(tally_of(bucket))
    for key, bucket in _items(states.get((*PERIODS, *PAIRED))):
        buckets["period", cast(tuple[float, int], key)[0]].append(tally_of(bucket))
    parts = parts._replace(
        buckets=buckets, cluster=counts.cluster, notes=tuple(_notes(counts, parts))
    )
    if not (counts.every and PERIODS in states):
        return parts
    period, crossed = Period(counts.every), defaultdict(list)
    for name, start, part in _by_segment(states.get(SEGMENT_PERIODS), names):
        crossed[name].append((start, part))
    return parts._replace(
        periods=[(cast(float, start), part) for start, part in _items(states[PERIODS])],
        segment_periods={name: sorted(each, key=itemgetter(0)) for name, each in crossed.items()},
        step=period.seconds,
        months=period.months,
    )


def _notes(counts: Counts, parts: Parts) -> Iterator[str]:
    yield from counts.notes
    if counts.ignored:
        yield f"{counts.ignored:,} row(s) with an ignored label were left out."
    yield from (
        text.format(counts.join[key]) for key, text in _JOIN_NOTES.items() if counts.join.get(key)
    )
    if {SEGMENTS, PERIODS} <= {*counts.cuts} and SEGMENT_PERIODS not in counts.cuts:
        yield "There are too many segments and periods to give each segment its own periods."
    if beyond := counts.overflow(PERIODS):
        yield f"There are too many periods, so {beyond:,} row(s) of the latest are in none."
    spellings = defaultdict(list)
    for name, _ in parts.segments:
        folded = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        spellings[folded.removesuffix(".0").rstrip(".")].append(name)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        yield (
            f"{len(alike):,} segment(s) may be split by their spelling, such as "
            f"{alike[0][0]!r:.60} and {alike[0][1]!r:.60}."
        )
    if counts.first_fault:
        yield f"The first bad cell: {counts.first_fault}."
