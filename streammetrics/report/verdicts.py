"""Whether one model beats another, in words."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from streammetrics.inputs.names import printable
from streammetrics.readouts.catalog import CATALOG
from streammetrics.report.differences import UNDECIDED
from streammetrics.report.findings import Findings
from streammetrics.runtime.aliases import Json

_PAIRED = "Paired on the same rows"
_UNPAIRED = (
    "Compared as independent samples. If both models scored the same rows, a paired comparison "
    "(evaluate, or eval with several scores) can show a smaller difference."
)
_NO_INTERVAL = "These counts are no sample of independent rows, or too few, to give an interval."


def title_of(name: str) -> str:
    return (CATALOG[name].title if name in CATALOG else "") or printable(name)


def in_a_sentence(title: str) -> str:
    return title[0].lower() + title[1:] if title[1:2].islower() else title


def _unpaired(found: dict[str, Findings]) -> Iterator[Findings]:
    """Each later model against the first that has rows, by Newcombe's sum of two intervals."""
    filled = [(name, model) for name, model in found.items() if model["count"]]
    for name, model in filled[1:]:
        baseline, first = filled[0]
        keys = ("roc_auc", "average_precision") if "threshold" in first else ("accuracy", "roc_auc")
        for key in keys if model["kind"] == first["kind"] else ():
            new, old = model.get(key, math.nan), first.get(key, math.nan)
            if math.isnan(difference := new - old):
                continue
            (new_low, new_high), (old_low, old_high) = (
                each["intervals"].get(key) or (math.nan, math.nan) for each in (model, first)
            )
            low = difference - math.hypot(new - new_low, old_high - old)
            high = difference + math.hypot(new_high - new, old - old_low)
            doubt = sum(
                each.get(f"{key}_high", 0) - each.get(f"{key}_low", 0) for each in (model, first)
            )
            yield {
                "model": name,
                "baseline": baseline,
                "metric": key,
                "difference": difference,
                "low": low,
                "high": high,
                "within_bounds": abs(difference) < doubt,
                "verdict": "better" if low > 0 else "worse" if high < 0 else UNDECIDED,
            }


def _signed(row: Findings) -> list[str]:
    """With the digits that it takes to tell the three apart, and from zero."""
    values = row["difference"], row["low"], row["high"]
    sizes = [abs(size) for size in (values[0], (values[2] - values[1]) / 2) if abs(size) > 0]
    digits = max(3, 1 - math.floor(math.log10(min([1, *sizes]))))
    style = f"+.{digits}f" if digits <= 8 else "+.2e"
    return [format(value, style) if value else "0" for value in values]


def _line(row: Findings) -> Json:
    difference, low, high = _signed(row)
    known = not math.isnan(row["low"] + row["high"])
    verdict = row["verdict"] if known else "no interval"
    if row["within_bounds"] and (row["low"] > 0 or row["high"] < 0):
        verdict = "may be due to binning"
    return {key: row[key] for key in ("difference", "low", "high")} | {
        "title": title_of(row["metric"]),
        "verdict": verdict,
        "text": "undefined" if math.isnan(row["difference"]) else difference,
        "interval": f"{low} to {high}" if known else "",
    }


def _sentence(model: str, baseline: str, lines: list[Json]) -> str:
    clauses: list[str] = []
    for way in ("better", "worse", "higher", "lower"):
        if titles := [in_a_sentence(line["title"]) for line in lines if line["verdict"] == way]:
            listed = " and ".join(filter(None, [", ".join(titles[:-1]), titles[-1]]))
            clauses.append(f"{way} {'' if clauses else f'than {baseline} '}in {listed}")
    if clauses:
        return f"{model} is {', and '.join(clauses)}."
    if not any(line["interval"] for line in lines):
        return f"There is no interval by which to judge {model} against {baseline}."
    return f"{model} is {UNDECIDED} from {baseline}."


def verdicts(found: dict[str, Findings], differences: Sequence[Findings]) -> list[Json]:
    """One for each later model. Without paired `differences`, they come from the intervals."""
    given, listed = differences or _unpaired(found), []
    for pair, rows in groupby(given, lambda row: (row["model"], row["baseline"])):
        lines = [_line(row) for row in rows]
        cluster = found[pair[0]].get("cluster")
        paired = f"{_PAIRED}, by clusters of {printable(cluster)}." if cluster else f"{_PAIRED}."
        method = paired if differences else _UNPAIRED
        model, baseline = map(printable, pair)
        listed.append(
            {
                "sentence": _sentence(model, baseline, lines),
                "of": f"{model} minus {baseline}",
                "method": method if any(line["interval"] for line in lines) else _NO_INTERVAL,
                "lines": lines,
            }
        )
    return listed
