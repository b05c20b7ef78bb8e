"""The few places that need a look. Each test allows for the number of places that were tried."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from streammetrics.accumulators.base import tally_of
from streammetrics.analysis.breakdown import Breakdown, Part
from streammetrics.analysis.figures import main_figure
from streammetrics.analysis.findings import Findings
from streammetrics.readouts import change, intervals
from streammetrics.readouts.catalog import SHARE
from streammetrics.readouts.change import LARGE_DROP
from streammetrics.readouts.figure import LEVEL
from streammetrics.tables.periods import Period

# Of equally urgent kinds, the one that is surely largest comes first.
_URGENCY = {"worse": 0, "fell": 0, "uncounted": 1, "drifted": 2, "weak": 3}
_LEAST_ROWS = 30  # A handful of odd scores, as in a day that has just begun, is no news.
_PLACE = ("verdict", "segment", "period", "column", "value", "since", "until")


class Finding(NamedTuple):
    """`sure` is how much it is worse at the least."""

    sure: float
    facts: Findings


def ranked(found: Sequence[Finding]) -> list[Findings]:
    """What befell several models in one place and time is listed once, for the worst hit."""
    listed: dict[object, Findings] = {}
    for _, facts in sorted(found, key=lambda each: (_URGENCY[each.facts["verdict"]], -each.sure)):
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


def fall(part: Part, period: Period, design_effect: float, tests: int) -> Finding | None:
    """The run of periods in which the main figure is most surely below that of the others."""
    starts, whole = list(part.periods), tally_of(part.rows)
    if len(starts) < 2 or not (whole.rows and whole.settings.task.labelled):
        return None
    shares, sizes = change.trials([tally_of(each.rows) for each in part.periods.values()], whole)
    found = change.find_fall(change.Trials(shares, sizes / design_effect), None, lasting=False)
    if not found or found.p_value * tests > (1 - LEVEL) / 2:
        return None
    if (drop := found.before - found.after) <= LARGE_DROP:
        return None
    low = [start for start in starts[found.start : found.stop] if part.periods[start].rows.count]
    facts: Findings = {"verdict": "fell", "metric": main_figure(whole.settings.task)}
    facts |= {facts["metric"]: found.after, "against": found.before}
    facts |= {"count": sum(part.periods[start].counted for start in low)}
    facts |= {"since": period.text_of(low[0]), "until": period.text_of(low[-1])}
    sure = drop * (1 - intervals.critical(tests * len(starts), LEVEL) / found.z)
    return Finding(sure, facts | {"lasts": found.stop == len(starts)})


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
