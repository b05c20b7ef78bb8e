"""The answer in words: the gate, each model against the first, and what needs a look."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from streammetrics.accumulators.summary import number
from streammetrics.analysis.differences import UNDECIDED
from streammetrics.analysis.figures import main_figure
from streammetrics.analysis.findings import Findings
from streammetrics.analysis.results import Results
from streammetrics.inputs.names import printable
from streammetrics.readouts.catalog import CATALOG
from streammetrics.runtime.aliases import Json
from streammetrics.tables.bands import in_full

_PAIRED = "Paired on the same rows"
_UNPAIRED = (
    "Compared as independent samples. If both models scored the same rows, a paired comparison "
    "(evaluate, or eval with several scores) can show a smaller difference."
)
_NO_INTERVAL = "These counts are no sample of independent rows, or too few, to give an interval."
_MOST_LOOKS = 5
_WHERE = {
    "model": " for {}",
    "baseline": " against {}",
    "segment": " in segment {!r}",
    "period": " in the period from {}",
    "largest": " between segment {!r}",
    "smallest": " and segment {!r}",
    "count": " ({:,} rows)",
}
_LEFT_OUT = {
    "skipped": "invalid",
    "ignored": "with an ignored label",
    "unlabelled": "without a label",
}


def title_of(name: str) -> str:
    if name == "roc_auc@average=micro":
        return "Micro ROC AUC"
    return (CATALOG[name].title if name in CATALOG else "") or printable(name)


def in_a_sentence(title: str) -> str:
    return title[0].lower() + title[1:] if title[1:2].islower() else title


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


def verdicts(results: Results) -> list[Json]:
    """One for each later model."""
    listed = []
    for pair, group in groupby(results.differences, lambda row: (row["model"], row["baseline"])):
        rows, cluster = list(group), results.found[pair[0]].get("cluster")
        lines = list(map(_line, rows))
        paired = f"{_PAIRED}, by clusters of {printable(cluster)}." if cluster else f"{_PAIRED}."
        method = paired if any(row["paired"] for row in rows) else _UNPAIRED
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


def gate(requirements: Sequence[Findings]) -> str:
    missed, total = sum(not each["met"] for each in requirements), len(requirements)
    counted = f"{total} requirement{'s' * (total > 1)}"
    return (
        f"FAILED: {missed} of {counted} missed." if missed else f"PASSED: {total} of {counted} met."
    )


def misses_in(judged: Sequence[Findings]) -> Iterator[str]:
    """A line for each place where a requirement was missed."""
    for result in judged:
        if not result["tested"]:
            yield printable(f"missed {result['test']}: there is nothing with enough rows to test")
        for miss in result["misses"]:
            where = "".join(text.format(miss[key]) for key, text in _WHERE.items() if key in miss)
            value = (
                "undefined" if math.isnan(miss["value"]) else _short(miss["value"], result["limit"])
            )
            why = f"; {miss['why']}" if "why" in miss else ""
            yield printable(f"missed {result['test']}{where}: it is {value}{why}")


def _short(value: float, limit: float) -> str:
    """With the digits that it takes to see on which side of the limit it lies."""
    texts = (f"{value:.{digits}g}" for digits in range(4, 18) if not isinstance(value, int))
    side = np.sign(value - limit)
    return next((text for text in texts if np.sign(float(text) - limit) == side), str(value))


def moment(start: str) -> str:
    """The local date of a period's start, and its time unless that is midnight."""
    return start[:19].replace("T", " ").removesuffix(" 00:00:00")


def _when(since: str, until: str, every: str | None, lasts: bool = False) -> str:
    if since != until:
        return f"from {moment(since)} " + ("on" if lasts else f"to {moment(until)}")
    unit = {"1d": "on", "1w": "in the week of", "1mo": "in the month from"}.get(every or "")
    return f"{unit or 'in the period from'} {moment(since)}"


def look(item: Findings, results: Results) -> str:
    """One entry of `attention` or of `slices`."""
    every = next(iter(results.found.values())).get("every")
    where = "All rows"
    if "column" in item:
        where = f"Slice {item['column']} = {item['value']}"
    elif "segment" in item:
        where = f"Segment {item['segment']!r}"
    elif "period" in item:
        where = f"Rows {_when(item['period'], item['period'], every)}"
    metric, verdict = item.get("metric", ""), item["verdict"]
    figure = title_of(metric) + (f" of {item['model']}" if "model" in item else "")
    rows = f" ({item['count']:,} rows)" if "count" in item else ""
    when = (
        _when(item["since"], item["until"], every, item.get("lasts", False))
        if "since" in item
        else ""
    )
    if verdict == "fell":
        text = f"{figure} fell to {item[metric]:.3f} {when}, from {item['against']:.3f}{rows}"
    elif verdict == "undefined":
        text = f"no row is {item['lacks']} {when}{rows}"
    elif verdict == "weak":
        text = f"{figure} is {item[metric]:.3f}, against {item['against']:.3f} in all rows{rows}"
    elif verdict == "worse":
        difference, low, high = _signed(item)
        text = (
            f"{item['model']} is worse than {item['baseline']} in "
            f"{in_a_sentence(title_of(metric))}: {difference} "
            f"(95% interval {low} to {high}; {item['count']:,} rows)"
        )
    elif verdict == "drifted":
        whose = f" of {item['model']}" if "model" in item else ""
        text = f"the scores{whose} drifted {when}, with a PSI of {item['psi']:.2f}"
    else:
        reasons = (f"{rows:,} {_LEFT_OUT[reason]}" for reason, rows in item["left_out"].items())
        text = f"no row was counted {when}{' ' * bool(when)}({', '.join(reasons)})"
    return printable(f"{where}: {text}.")


def nothing_stands_out(results: Results) -> str | None:
    """What was searched in vain, if anything was."""
    (model, first), *later = results.found.items()
    task = results.models[model].task
    if results.attention or not (task.labelled and first["intervals"].get(main_figure(task))):
        return None
    kinds = [key[:-1] for key in ("segments", "periods") if len(first.get(key, ())) > 1]
    claims = ["to have fallen"] * ("periods" in first) + ["to fare worse in a later model"] * bool(
        later
    )
    kinds += ["slice"] * (results.has_slices and not (claims or results.slices))
    said = [f"No {' or '.join(kinds)} is shown to be worse than the rest."] * bool(kinds)
    if results.has_slices and claims and not results.slices:
        said.append(f"No slice is shown {' or '.join(claims)}.")
    return " ".join(said) or None


def _of_model(results: Results, model: str) -> str:
    found, task = results.found[model], results.models[model].task
    text = f"{found['count']:,} rows"
    if task.labelled:
        ends = found["intervals"].get(metric := main_figure(task))
        interval = f" (95% interval {number(ends[0])} to {number(ends[1])})" if ends else ""
        text = f"{title_of(metric)} {number(found[metric])}{interval} on {text}"
    if target := found.get("target"):
        own = (
            "each label's own threshold"
            if task.columns
            else f"the threshold {in_full(found['threshold'])}"
        )
        some = " for some labels" * bool(task.columns)
        text += (
            f". For {target['of']}, {own} flags {target['flagged']:.2%}"
            if target["met"]
            else f". No threshold meets {target['of']}{some}, so no row is flagged{some}"
        )
    return printable(f"{model}: {text}." if len(results.found) > 1 else f"{text}.")


class Answer(NamedTuple):
    """What leads the terminal and Markdown."""

    verdicts: list[str]
    models: list[str]
    looks: list[str]


def answer(results: Results) -> Answer:
    said = [gate(results.requirements)] if results.requirements else []
    said += [each["sentence"] for each in verdicts(results)]
    looks = _first_few([look(item, results) for item in results.attention])
    models = [_of_model(results, model) for model in results.found]
    return Answer(said, [*models, *filter(None, [nothing_stands_out(results)])], looks)


def answer_on_drift(found: Findings, requirements: Sequence[Findings]) -> Answer:
    places = [(f"Segment {row['name']!r}", row) for row in found.get("segments", ())]
    for row in found.get("periods", ()):
        places.append((f"Rows {_when(row['start'], row['start'], found['every'])}", row))
    moved = sorted((-row["psi"], where) for where, row in places if row["verdict"] == "drifted")
    looks = [printable(f"{where}: drifted, with a PSI of {-psi:.2f}.") for psi, where in moved]
    said = [gate(requirements)] if requirements else []
    return Answer([*said, f"All rows: {found['verdict']}."], [], _first_few(looks))


def _first_few(looks: list[str]) -> list[str]:
    more = [f"And {len(looks) - _MOST_LOOKS:,} more."] * (len(looks) > _MOST_LOOKS)
    return looks[:_MOST_LOOKS] + more
