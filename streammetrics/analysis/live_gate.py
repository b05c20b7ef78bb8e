"""Requirements on live models, and their differences, in the rows that are in view."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import cast

from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import Mergeable, state_of
from streammetrics.analysis.breakdown import Breakdown, Part, Reportable
from streammetrics.analysis.changes import Frame
from streammetrics.analysis.findings import Findings
from streammetrics.analysis.query import Query
from streammetrics.analysis.requirements import Requirement
from streammetrics.analysis.results import Results
from streammetrics.snapshots.fleet import Fleet
from streammetrics.stores.steps import Steps
from streammetrics.stores.tally import Tally
from streammetrics.tables.counts import BUCKETS_PER_SLICE

_LEAST_STEPS = 10  # With fewer, two models count as independent samples.


def check(query: Query, kinds: Sequence[Mergeable], models: Sequence[str], by: bool) -> None:
    """Refuse a requirement that applies to none of these `kinds` of state."""
    scopes = ["segment"] * by + ["difference"] * (len(models) > 1)
    for test in query.requirements:
        if test.scope == "period" or test.name.startswith(("join.", "best.")):
            raise ValueError(f"--require {test} is for eval; a monitor tests its whole window")
    for text in query.require:
        one = dataclasses.replace(query, require=[text], metric=(), min_rows=0)
        for kind in kinds[1:]:
            with suppress(ValueError):
                one.of_any_class().check(kind, models, scopes)
                break
        else:
            one.check(kinds[0], models, scopes)


def compared(fleets: Mapping[str, Fleet], query: Query) -> Results:
    """Of models that score the same rows."""
    models = {name: _in_view(fleet, by_segment=False) for name, fleet in fleets.items()}
    return Results(models, dataclasses.replace(query, require=(), min_rows=0))


def judged(fleets: Mapping[str, Fleet], query: Query) -> list[Findings]:
    """A requirement that cannot be tested is missed."""
    groups = defaultdict[tuple[str, ...], list[Requirement]](list)
    for test in query.requirements:
        baseline = [next(iter(fleets))] * (test.of == "difference")
        groups[tuple([*baseline, test.model] if test.model else fleets)].append(test)
    found = []
    for names, tests in groups.items():
        own = dataclasses.replace(query, require=list(map(str, tests)), metric=())
        by_segment = any(test.scope or test.of in ("gap", "ratio") for test in tests)
        try:
            models = {name: _in_view(fleets[name], by_segment) for name in names}
            for name, each in models.items():
                if not each.total.rows.count:
                    raise ValueError(f"no labelled row{' of ' * bool(name)}{name} is in view")
                unsized = dataclasses.replace(own, min_rows=0)
                check(unsized, [each.total.source], names, each.overflow is not None)
            found += Results(models, own).requirements
        except ValueError as error:
            miss = {"value": math.nan, "why": str(error)}
            found += [
                {"test": str(t), "limit": t.limit, "met": False, "tested": 1, "misses": [miss]}
                for t in tests
            ]
    return found


def _in_view(fleet: Fleet, by_segment: bool) -> Breakdown:
    """The steps of a window serve as the buckets that pair two models' rows."""
    ready = fleet.state is not None and fleet.backlog is not None
    found = Breakdown.of(cast(Reportable, fleet.state) if ready else BinaryMetrics(), live=True)
    found.period = None
    if not by_segment:
        found.segments, found.overflow = {}, None
    scores = (
        Breakdown.of(fleet.scores, live=True) if by_segment and fleet.scores is not None else None
    )
    if found.overflow and scores:
        new = (key for key in scores.by_key if key not in found.by_key)
        found.name_segments(
            [
                *found.segments.values(),
                *(Part(found.overflow.source.empty(), key=key) for key in new),
            ]
        )
    for part in (found.total, *found.segments.values(), *filter(None, [found.overflow])):
        part.periods, part.now = {}, fleet.read_at
        if isinstance(steps := state_of(part.source), Steps):
            part.now -= steps.timing.delay
            _deal_steps(part, steps, Frame.of(steps, fleet.read_at).window)
    for name, part in list(found.segments.items()):
        # Scores that found no label make a segment one to test. Without any rows it has left.
        if not part.rows.count and scores and (own := scores.by_key.get(part.key)):
            part.exceptions["unlabelled"] = own.rows.count
        if not (part.rows.count or part.exceptions.total()):
            del found.segments[name]
    return found


def _deal_steps(part: Part, steps: Steps, window: range) -> None:
    indices, blank = [i for i in steps.by_index if i in window], Tally.empty(steps.settings)
    for bucket in range(BUCKETS_PER_SLICE) if len(indices) >= _LEAST_STEPS else ():
        own = (steps.by_index[i].settled() for i in indices if i % BUCKETS_PER_SLICE == bucket)
        part.buckets[bucket] = blank.merged(*own)
