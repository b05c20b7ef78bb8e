"""Confusion matrices of `--predicted`, whose classes become known only as the rows come."""

import dataclasses
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import cast

import numpy as np

from streammetrics.accumulators.mergeable import Mergeable, like, settings_of, state_of
from streammetrics.inputs.names import sort_key
from streammetrics.stores.cells import gathered
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.state import State
from streammetrics.stores.tally import Tally

OTHER = "(other)"


def first_classes(blank: Mergeable, classes: Sequence[str]) -> Mergeable:
    """An empty matrix like `blank`. Two classes are there from the start, as a matrix needs."""
    task = dataclasses.replace(
        settings_of(blank).task, columns=tuple(sorted({"", OTHER, *classes}))
    )
    return like(blank, Tally.empty(dataclasses.replace(settings_of(blank), task=task)))


def with_classes(state: Mergeable, classes: Sequence[Hashable]) -> Mergeable:
    """Move to a list that has all its classes, and maybe more."""
    if tuple(classes) == settings_of(state).task.columns:
        return state
    return _renamed(state, classes, {name: name for name in classes}, None)


def as_labels_spell(state: Mergeable, spellings: Mapping[str, str]) -> Mergeable:
    """Predictions that are no label's class go to one more, which no average includes."""
    classes, other = sorted(spellings.values(), key=_in_order), OTHER
    while other in classes:
        other += "'"
    return _renamed(state, [*classes, other], spellings, other)


def check_predictions(column: str, total: Mergeable, labels: Collection[str]) -> None:
    """With several classes of labels and no prediction among them, they are of another kind."""
    classes = settings_of(total).task.columns or ()
    keys = cast(Tally, state_of(total)).outcomes.keys
    predicted = [str(classes[place]) for place in np.unique(keys % len(classes)).tolist()]
    if len(labels) > 1 and predicted and set(predicted).isdisjoint(labels):
        raise ValueError(
            f"no prediction of {column!r} is a class of the labels: it has such as "
            f"{predicted[-1]!r:.60}, and they have {min(labels)!r:.60}. For scores, use --score"
        )


def _in_order(name: str) -> tuple[int, float | tuple[str, ...]]:
    return sort_key(int(name) if name.removeprefix("-").isdecimal() else name)


def _renamed(
    state: Mergeable,
    classes: Sequence[Hashable],
    names: Mapping[str, str] | Mapping[Hashable, Hashable],
    other: str | None,
) -> Mergeable:
    before = settings_of(state)
    task = dataclasses.replace(before.task, columns=tuple(classes), ignore_label=other)
    settings, width = dataclasses.replace(before, task=task), task.width
    moves = np.array([task.positions[names.get(str(n), other)] for n in before.task.columns or ()])

    def moved(part: State) -> Tally:
        tally, squares = cast(Tally, part), None
        true, predicted = np.divmod(tally.outcomes.keys - len(moves), len(moves))
        pairs = gathered(
            1, None, (moves[true] + 1) * width + moves[predicted], tally.outcomes.counts
        )
        if tally.weighted:
            by_class = np.bincount(moves, tally.squares[1], width)
            squares = np.array([by_class.sum() - by_class, by_class])
        blank = Tally.empty(settings)
        found = blank.holding(blank.store, pairs, squares)
        found.rows, found.skipped = tally.rows, tally.skipped
        return found

    held = state_of(state)
    return like(None, held.mapped(moved) if isinstance(held, Segmented) else moved(held))
