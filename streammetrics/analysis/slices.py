"""The slice finder: where a model is weak, worse than the first, or worse than it was."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np

from streammetrics.accumulators.mergeable import like
from streammetrics.analysis import attention
from streammetrics.analysis.attention import Finding
from streammetrics.analysis.breakdown import Breakdown, Part
from streammetrics.analysis.differences import differences
from streammetrics.analysis.figures import Figures, main_figure
from streammetrics.analysis.findings import Findings
from streammetrics.binning.ordinals import to_ordinals
from streammetrics.inputs.multiclass import Multiclass
from streammetrics.inputs.settings import Settings, configure
from streammetrics.inputs.tasks import Binary
from streammetrics.readouts.confusion import ratio
from streammetrics.runtime.aliases import Ints
from streammetrics.stores.cells import gathered, one_column
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally
from streammetrics.tables.bands import band_names, in_full
from streammetrics.tables.counts import PAIRED, PERIODS, Counts
from streammetrics.tables.crosstab import FIRST_TEXT, Axis, Crosstab, number_of, summed

_MOST_LISTED = 10
_MOST_UNBANDED = 50
_BANDS = 10
_LEAST_SIZE = 0.01  # With very many rows, less than this is sure but of no interest.


class _Slice(NamedTuple):
    """Its rows are a binary problem, whose scores are the numbers of their cells."""

    figures: Figures
    doubt: float  # What those cells leave open of its ROC AUC, either way.
    doubts: dict[float, float]  # The same by period.


def slices(models: Mapping[str, Breakdown], totals: Mapping[str, Figures]) -> list[Finding]:
    """Those with a verdict, the surest and largest first."""
    (baseline, first), task = next(iter(models.items())), next(iter(totals.values())).task
    metric = main_figure(task)
    shown = "roc_auc@average=micro" if task.by_entry else metric
    columns = list(dict.fromkeys(column for column, _ in first.slices))
    banded = {column: _bands(first, column) for column in columns}
    over_time = any(cut == PERIODS for _, cut in first.slices)
    questions = max(len(models) - 1 + len(models) * over_time, 1)
    tests, found = questions * sum(len(names) for names, _ in banded.values()), list[Finding]()
    for column, (names, bands) in banded.items():
        each = [_slices_of(breakdown, column, bands) for breakdown in models.values()]
        for value, *own in zip(names, *each, strict=True):
            for (model, breakdown), its in zip(models.items(), own, strict=True):
                judged: list[Finding | None] = [
                    _worse(its, own[0], metric, tests, baseline) if model != baseline else None,
                    _fell(its, breakdown, metric, tests) if over_time else None,
                ]
                if len(models) == 1 and not over_time:
                    judged = [_weak(its, metric, tests, totals[model].bounds(shown)[0])]
                place = {"column": column, "value": value, "count": its.figures.part.rows.count}
                place |= {"model": model} if len(models) > 1 else {}
                for sure, facts in filter(None, judged):
                    figure = {"metric": shown, shown: facts.pop(metric)}
                    found.append(Finding(sure, place | facts | figure))
    return sorted(found, key=attention.urgency)[:_MOST_LISTED]


def _weak(its: _Slice, metric: str, tests: int, usual: float) -> Finding | None:
    value, interval = cast(float, its.figures.value(metric)), its.figures.interval(metric)
    sure = attention.weakness(value, interval, usual, tests) - its.doubt
    if not (interval and sure > 0 and usual - value > _LEAST_SIZE):
        return None
    ends = {"low": max(interval[0] - its.doubt, 0), "high": min(interval[1] + its.doubt, 1)}
    return Finding(sure, {"verdict": "weak", metric: value, "against": usual} | ends)


def _worse(its: _Slice, first: _Slice, metric: str, tests: int, baseline: str) -> Finding | None:
    (row,), doubt = differences(its.figures, first.figures, [metric]), its.doubt + first.doubt
    sure = attention.loss(row, tests) - doubt
    if not (sure > 0 and row["difference"] < -_LEAST_SIZE):
        return None
    facts: Findings = {"verdict": "worse", "baseline": baseline, "difference": row["difference"]}
    facts |= {"low": row["low"] - doubt, "high": row["high"] + doubt}
    values = {metric: its.figures.value(metric), "against": first.figures.value(metric)}
    return Finding(sure, facts | values)


def _fell(its: _Slice, breakdown: Breakdown, metric: str, tests: int) -> Finding | None:
    period, effect = breakdown.period, its.figures.design_effect(metric)
    if not (period and (found := attention.fall(its.figures.part, period, effect, tests))):
        return None
    if (facts := found.facts)["verdict"] != "fell":
        return found
    low = [
        d for at, d in its.doubts.items() if facts["since"] <= period.text_of(at) <= facts["until"]
    ]
    doubt = its.doubt + float(np.mean(low or [0]))
    return found if facts["against"] - facts[metric] > doubt else None


def _bands(breakdown: Breakdown, column: str) -> tuple[list[str], Ints]:
    """The names of a column's slices, and the slice of each key. Many numbers go into tenths."""
    table = next(table for (name, _), table in breakdown.slices.items() if name == column)
    (keys, level), texts = table.axes[0], cast(Counts, breakdown.counts).slice_texts
    numbers = int(keys.searchsorted(FIRST_TEXT))
    firsts = np.arange(numbers)
    names = [in_full(number_of(key)) for key in keys[:numbers].tolist()]
    if level or numbers > _MOST_UNBANDED:
        below = np.bincount(table.places[0], table.sums[0])[:numbers].cumsum()
        tenths = np.arange(1, _BANDS) * below[-1] / _BANDS
        cuts = np.unique(np.abs(below[:-1, None] - tenths).argmin(axis=0) + 1)
        firsts, names = np.append(0, cuts), band_names([number_of(k) for k in keys[cuts].tolist()])
    firsts = np.append(firsts, np.arange(numbers, len(keys)))
    names += [texts.get(key) or "(missing)" for key in keys[numbers:].tolist()]
    return names, firsts.searchsorted(np.arange(len(keys)), "right") - 1


def _slices_of(breakdown: Breakdown, column: str, bands: Ints) -> Iterator[_Slice]:
    tables = {
        cut: summed(table._replace(axes=(Axis(bands + FIRST_TEXT), *table.axes[1:])))
        for (name, cut), table in breakdown.slices.items()
        if name == column
    }
    some = next(iter(tables.values()))
    values, groups, scores = some.axes
    whole = summed(some._replace(axes=(values, Axis(groups.keys * 0), scores)))
    counted: Findings = {"frequency_weights": len(some.sums) == 1}
    settings = (
        configure(Multiclass, 2, curves=False, **counted)
        if breakdown.task.exclusive
        else configure(Binary, **counted)
    )
    for value in range(len(values.keys)):
        ((_, entries),) = _groups(whole, value)
        part, doubts = _part(settings, entries), {}
        for bucket, own in _groups(tables.get(PAIRED), value):
            part.buckets[bucket] = _tally(settings, own)
        for start, own in _groups(tables.get(PERIODS), value):
            part.periods[start], doubts[float(start)] = _part(settings, own), _doubt(own)
        figures = Figures(part, independent=not breakdown.cluster)
        yield _Slice(figures, _doubt(entries), doubts)


def _groups(table: Crosstab | None, value: int) -> Iterator[tuple[int, Crosstab]]:
    """The entries of one value, for each bucket or period that has any."""
    if table is None:
        return
    first, stop = table.places[0].searchsorted([value, value + 1]).tolist()
    groups = table.places[1][first:stop]
    fences = (first + np.flatnonzero(np.diff(groups, prepend=-1, append=-1))).tolist()
    for span in itertools.starmap(slice, itertools.pairwise(fences)):
        places = tuple(each[span] for each in table.places)
        own = Crosstab(table.axes, places, table.sums[:, span], table.scores[span])
        yield int(table.axes[1].keys[places[1][0]]), own


def _part(settings: Settings, entries: Crosstab) -> Part:
    return Part(like(None, _tally(settings, entries)))


def _tally(settings: Settings, entries: Crosstab) -> Tally:
    (*_, cells, sides), sums, blank = entries.places, entries.sums, Tally.empty(settings)
    weights = sums[min(1, len(sums) - 1)]
    squares = np.bincount(sides, sums[-1], 2).astype(np.float64)[:, None]
    if (
        settings.task.exclusive
    ):  # Every row is of the first of two classes, and is taken for it or not.
        pairs = gathered(1, None, 3 - sides.astype(np.int64), (weights,))
        tally = blank.holding(blank.store, pairs, squares.sum() * np.eye(2)[::-1])
    else:
        each = one_column(to_ordinals(cells), weights * (1 - sides), weights * sides)
        each = each.rekeyed(each.keys)
        tally = blank.holding(Store(settings.layout, 0, each.holding(each.counts)), None, squares)
    tally.rows = max(round(float(sums[0].sum())), 1)
    return tally


def _doubt(entries: Crosstab) -> float:
    """Half of the pairs that share a cell, unless they share their score too."""
    (*_, cells, sides), weights = entries.places, entries.sums[min(1, len(entries.sums) - 1)]
    shared = (cells[1:] == cells[:-1]) & (entries.scores[1:] != entries.scores[:-1])
    pairs = np.bincount(sides, weights, 2).prod()
    return float(np.nan_to_num(ratio(weights[1:] @ (weights[:-1] * shared), 2 * pairs)))
