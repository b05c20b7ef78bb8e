"""The few places that need a look. Each test allows for the number of places that were tried."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from streammetrics.accumulators.base import tally_of
from streammetrics.analysis.breakdown import Breakdown, Part
from streammetrics.analysis.figures import main_figure
from streammetrics.analysis.findings import Findings
from streammetrics.readouts import change, intervals
from streammetrics.readouts.catalog import SHARE
from streammetrics.readouts.change import LARGE_DROP, Fall, Trials
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.figure import LEVEL
from streammetrics.readouts.weights import effective_rows
from streammetrics.stores.tally import Tally
from streammetrics.tables.counts import BUCKETS_PER_SLICE
from streammetrics.tables.periods import Period

# Of equally urgent kinds, the one that is surely largest comes first.
_URGENCY = {"worse": 0, "fell": 0, "undefined": 1, "uncounted": 1, "drifted": 2, "weak": 3}
_LEAST_ROWS = 30  # A handful of odd scores, as in a day that has just begun, is no news.
_PLACE = ("verdict", "segment", "period", "column", "value", "since", "until")


class Finding(NamedTuple):
    """`sure` is how much it is worse at the least."""

    sure: float
    facts: Findings


def urgency(found: Finding) -> tuple[int, float]:
    """A key that sorts the most urgent first."""
    return _URGENCY[found.facts["verdict"]], -found.sure


def ranked(found: Sequence[Finding]) -> list[Findings]:
    """What befell several models in one place and time is listed once, for the worst hit."""
    listed: dict[object, Findings] = {}
    for _, facts in sorted(found, key=urgency):
        own = facts.get("model") if facts["verdict"] == "worse" else None
        listed.setdefault((own, *map(facts.get, _PLACE)), facts)
    return list(listed.values())


def weakness(value: float, interval: tuple[float, float] | None, usual: float, tests: int) -> float:
    """How far a share is surely below the `usual` one. NaN without an interval."""
    if interval is None:
        return math.nan
    return usual - intervals.among(tests, value, interval, SHARE, LEVEL).high


def loss(difference: Findings, tests: int, higher_is_better: bool = True) -> float:
    """How much worse than its baseline a model surely is. NaN without an interval."""
    sign, ends = 1 if higher_is_better else -1, (difference["low"], difference["high"])
    value, unlimited = difference["difference"], (-math.inf, math.inf)
    best = intervals.among(tests, value, ends, unlimited, LEVEL)[higher_is_better]
    doubt = abs(difference["bounds"][higher_is_better] - value)
    return float(-sign * best - doubt)


def _missing_side(rows: Tally, whole: Tally) -> str | None:
    """The side of which these rows have none, though their number makes that no chance."""
    if whole.settings.task.columns or not rows.rows or rows.totals().all():
        return None
    expected = ratio(whole.totals()[:, 0], whole.totals().sum()) * effective_rows(rows).sum()
    lacking = (rows.totals()[:, 0] == 0) & (expected >= _LEAST_ROWS)
    return ("negative", "positive")[lacking.argmax()] if lacking.any() else None


def _span(part: Part, period: Period, starts: Sequence[float]) -> Findings:
    return {
        "count": sum(part.periods[start].counted for start in starts),
        "since": period.text_of(starts[0]),
        "until": period.text_of(starts[-1]),
        "lasts": starts[-1] == max(at for at, each in part.periods.items() if each.rows.count),
    }


def fall(part: Part, period: Period, design_effect: float, tests: int) -> Finding | None:
    """The run of periods in which the main figure is most surely below that of the others.

    Failing that, the latest run in which there is none, since one side has vanished.
    """
    whole = tally_of(part.rows)
    if len(part.periods) < 2 or not (whole.rows and whole.settings.task.labelled):
        return None
    metric = main_figure(whole.settings.task)
    steps = {start: tally_of(each.rows) for start, each in part.periods.items() if each.rows.count}
    missing = {start: _missing_side(step, whole) for start, step in steps.items()}
    starts = [start for start in steps if not missing[start]]
    found = len(starts) > 1 and _sure_fall([steps[s] for s in starts], whole, design_effect, tests)
    if found:
        facts = {"verdict": "fell", "metric": metric, metric: found.after, "against": found.before}
        share = 1 - intervals.critical(tests * len(starts), LEVEL) / found.z
        span = _span(part, period, starts[found.start : found.stop])
        return Finding((found.before - found.after) * share, facts | span)
    for side, run in itertools.groupby(reversed(steps), missing.get):
        if side:
            facts = {"verdict": "undefined", "metric": metric, metric: math.nan, "lacks": side}
            span = _span(part, period, sorted(run))
            return Finding(span["count"] / part.counted, facts | span)
    return None


def _sure_fall(steps: list[Tally], whole: Tally, design_effect: float, tests: int) -> Fall | None:
    """If clusters lie within periods, a fall inflates the design effect, so that test is second."""
    shares, sizes = trials = change.trials(steps, whole)
    found = [change.find_fall(trials, None, lasting=False)]
    if found[0] and design_effect > 1:
        scaled = change.find_fall(Trials(shares, sizes / design_effect), None, lasting=False)
        found = [
            change.beside_the_rest(trials, found[0]),
            scaled and scaled.by_student(BUCKETS_PER_SLICE - 1),
        ]
    large = (each for each in found if each and each.before - each.after > LARGE_DROP)
    return next((each for each in large if each.p_value * tests <= (1 - LEVEL) / 2), None)


def falls(
    breakdown: Breakdown, design_effects: Mapping[str | None, float], models: int
) -> list[Finding]:
    """A segment that only falls along with all rows is no news."""
    parts: dict[str | None, Part] = {None: breakdown.total, **breakdown.segments}  # type: ignore[dict-item]
    period, tests = breakdown.period, models * len(parts)
    found = {n: period and fall(p, period, design_effects[n], tests) for n, p in parts.items()}

    def is_news(own: Findings) -> bool:
        if not (overall := found[None]) or own is overall.facts:
            return True
        all_rows, metric = overall.facts, own["metric"]
        apart = own["since"] > all_rows["until"] or own["until"] < all_rows["since"]
        if "undefined" in (own["verdict"], all_rows["verdict"]):
            return bool(apart or own["verdict"] != all_rows["verdict"])
        further = own["against"] - own[metric] - (all_rows["against"] - all_rows[metric])
        return bool(apart or further > LARGE_DROP)

    return [
        Finding(each.sure, each.facts | ({} if name is None else {"segment": name}))
        for name, each in found.items()
        if each and is_news(each.facts)
    ]


def _places(found: Findings) -> Iterator[tuple[Findings, Findings]]:
    yield from (({"segment": row["name"]}, row) for row in found.get("segments", ()))
    yield from (({"period": row["start"]}, row) for row in found.get("periods", ()))


def uncounted(found: Findings) -> Iterator[Finding]:
    """Segments and periods that had rows, of which none was counted."""
    for place, row in _places(found):
        if row["input_rows"] and not row["count"]:
            facts = {"verdict": "uncounted", "left_out": row["left_out"]}
            yield Finding(row["input_rows"], place | facts)


def uncounted_for_a_time(breakdown: Breakdown) -> Iterator[Finding]:
    """Runs of periods in which a segment alone lost all of its rows."""
    period, everywhere = breakdown.period, breakdown.total.periods
    for name, part in breakdown.segments.items() if period and breakdown.counts else ():
        lost = {
            start: bool(part.counted and everywhere[start].counted and not each.counted)
            for start, each in part.periods.items()
        }
        for starts in (
            list(run) for all_lost, run in itertools.groupby(lost, lost.get) if all_lost
        ):
            left_out = sum((part.periods[start].left_out for start in starts), Counter[str]())
            if period and left_out.total() >= _LEAST_ROWS:
                facts = {"segment": name, "verdict": "uncounted", "left_out": dict(left_out)}
                span = {"since": period.text_of(starts[0]), "until": period.text_of(starts[-1])}
                yield Finding(left_out.total(), facts | span)


def drifted(found: Findings) -> Iterator[Finding]:
    """Each run of periods whose scores have drifted from those of the older half."""

    def has_drifted(row: Findings) -> bool:
        return bool(
            row["count"] >= _LEAST_ROWS and row.get("drift", {}).get("verdict") == "drifted"
        )

    for moved, run in itertools.groupby(found.get("periods", ()), has_drifted):
        if moved:
            rows = list(run)
            psi = max(row["drift"]["psi"] for row in rows)
            span = {"since": rows[0]["start"], "until": rows[-1]["start"]}
            yield Finding(psi, {"verdict": "drifted", "psi": psi} | span)


def weak(found: Findings, metric: str, models: int) -> Iterator[Finding]:
    segments = found.get("segments", ()) if metric in found else ()
    for row in segments:
        usual, tests = found[metric], models * len(segments)
        sure = weakness(row[metric], row["intervals"].get(metric), usual, tests)
        if sure > 0 and usual - row[metric] > LARGE_DROP:
            facts = {"verdict": "weak", "metric": metric, metric: row[metric], "against": usual}
            yield Finding(sure, {"segment": row["name"], "count": row["count"]} | facts)


def worse(differences: Sequence[Findings]) -> list[Finding]:
    """Where a model is worse than its baseline, beyond what it is overall. One figure a place."""
    found: dict[object, Finding] = {}
    tests = sum(1 for overall in differences for _ in _places(overall))
    for overall in differences:
        up = overall["higher_is_better"]
        known = abs(overall["difference"]) if overall["verdict"] == "worse" else 0
        for place, row in _places(overall) if up is not None else ():
            if row["verdict"] == "worse" and (sure := loss(row, tests, bool(up))) > known:
                facts = {key: overall[key] for key in ("model", "baseline", "metric")} | place
                facts |= {
                    key: row[key] for key in ("count", "difference", "low", "high", "verdict")
                }
                found.setdefault((overall["model"], *place.items()), Finding(sure, facts))
    return list(found.values())
