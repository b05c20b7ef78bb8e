"""Counting the columns of `--slices`. Whatever the task, each row is a side and a score there."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from streammetrics.accumulators.mergeable import settings_of
from streammetrics.inputs.keys import Coded
from streammetrics.inputs.labels import IGNORED
from streammetrics.inputs.tasks import Task
from streammetrics.runtime.aliases import Array, Ints
from streammetrics.tables.counts import Counts, Cut
from streammetrics.tables.crosstab import FIRST_TEXT, SCALES, Axis, Crosstab, score_keys, summed
from streammetrics.tables.parse.keys import too_many_slices
from streammetrics.tables.parse.parser import Fields, length_of
from streammetrics.tables.plan import Plan

_MOST_ENTRIES = 30_000_000  # Of 25 bytes.


def count_slices(
    counts: Counts, plan: Plan, cut: Cut, fields: Fields, keys_of: Callable[[Cut, Fields], Coded]
) -> None:
    if not plan.slices:
        return
    task, ones = settings_of(counts.main()).task, np.ones(length_of(fields))
    groups, group_keys = keys_of(cut, fields) if cut else (ones.astype(np.int8) - 1, [0])
    weights = fields.get("weight", ones)
    repeats = ones if plan.has_weights else weights
    sums = np.array([repeats, weights, weights**2 / np.maximum(repeats, 1)])
    if task.by_entry:  # A row is shared out among its entries.
        sums[0] /= np.maximum(np.count_nonzero(fields["label"] != IGNORED, axis=1), 1)
    elif not plan.has_weights:
        sums = sums[:1]
    columns = {}
    for model in counts.models:
        rows, sides, scores = _as_binary(task, fields["label"], fields[f"score {model}"])
        known = counts.slices.get((model, plan.slices[0], cut))
        cells, score_axis = _coded(score_keys(scores), known, 2)
        for column in plan.slices if len(scores) else ():
            earlier = counts.slices.get((model, column, cut))
            if column not in columns:
                columns[column] = _coded(fields[f"slice {column}"], earlier, 0)
            values, value_axis = columns[column]
            axes = value_axis, Axis(np.array(group_keys, np.int64)), score_axis
            new = Crosstab(axes, (values[rows], groups[rows], cells, sides), sums[:, rows], scores)
            counts.slices[model, column, cut] = summed(earlier, new) if earlier else summed(new)


def _as_binary(task: Task, labels: Array, scores: Array) -> tuple[Array | slice, Array, Array]:
    """Each entry's row, side and score. One class of many is right or wrong; labels are pooled."""
    if task.exclusive:
        predicted = scores.argmax(axis=1) if task.curves else scores
        return slice(None), predicted == labels, np.zeros(len(labels))
    if task.by_entry:
        rows, columns = np.nonzero(labels != IGNORED)
        return rows, labels[rows, columns], scores[rows, columns].astype(np.float64)
    return slice(None), labels, task.sign * scores.astype(np.float64)


def _coded(keys: Ints, earlier: Crosstab | None, axis: int) -> tuple[Array, Axis]:
    """Going straight to the level that earlier rows need leaves few distinct keys."""
    level = earlier.axes[axis].level if earlier else 0
    coded = pa.array(SCALES[axis].floored(keys, level)).dictionary_encode()
    return np.asarray(coded.indices), Axis(np.asarray(coded.dictionary), level)


def check_slices(counts: Counts, most: int) -> None:
    for (_, column, _), table in counts.slices.items():
        if np.count_nonzero(table.axes[0].keys >= FIRST_TEXT) > most:
            raise too_many_slices(column, most)
    if sum(len(table.scores) for table in counts.slices.values()) > _MOST_ENTRIES:
        raise ValueError(
            f"--slices would need over {_MOST_ENTRIES:,} counts; name fewer columns, or use a "
            "longer --every"
        )
