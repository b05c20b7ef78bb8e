"""From the settings that a table's rows are counted under to those that the user chose."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import cast

import numpy as np

from streammetrics.accumulators.mergeable import Mergeable, like, state_of
from streammetrics.runtime.aliases import Json
from streammetrics.runtime.limits import check_rows
from streammetrics.stores.cells import narrowed
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.state import State
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally
from streammetrics.tables.plan import Plan


def as_asked(
    plan: Plan, state: Mergeable, skipped: int, by_key: Mapping[Hashable, int]
) -> Mergeable:
    """`skipped` lines were left out, of which those `by_key` belong to a known segment."""
    held = state_of(state)
    task = held.settings.task
    names = plan.label if len(plan.label) > 1 else plan.classes
    task = dataclasses.replace(
        task, columns=tuple(names) if names else task.columns, ignore_label=None
    )
    changes: Json = {"task": task, "on_invalid": "skip" if plan.skip_invalid else "raise"}
    held = held.retuned(dataclasses.replace(held.settings, **changes))
    if plan.positives:
        held = held.mapped(_as_rows) if isinstance(held, Segmented) else _as_rows(held)
    if skipped and isinstance(held, Segmented):
        blank, rest = held.overflow.blank(), skipped - sum(by_key.values())
        parts = {key: _skipping(held.get(key) or blank, n) for key, n in by_key.items()}
        held = held.with_overflow(_skipping(held.overflow, rest)).with_parts(parts)
    elif skipped:
        held = _skipping(held, skipped)
    return like(None, held)


def _skipping(state: State, lines: int) -> State:
    return dataclasses.replace(cast(Tally, state), skipped=state.skipped + lines)


def _as_rows(state: State) -> State:
    """Take whole weights for so many rows."""
    tally = cast(Tally, state)
    store, rows = tally.store, int(sum(side.sum() for side in tally.store.cells.counts))
    check_rows(rows)
    whole = narrowed(tuple(side.astype(np.int64) for side in store.cells.counts))
    counted = tally.blank().holding(Store(store.layout, store.level, store.cells.holding(whole)))
    counted.rows, counted.skipped = rows, tally.skipped
    return counted
