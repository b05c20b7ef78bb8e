"""Adding up snapshots, also those of a deploy that is changing the settings."""

import dataclasses
import json
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streammetrics.shards.records import Sums
from streammetrics.snapshots.fleet import Writer
from streammetrics.snapshots.snapshot_file import Snapshot, is_windowed
from streammetrics.stores.decayed import Decayed
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.state import State
from streammetrics.stores.steps import Steps

_HALF_LIVES_TO_VANISH = 40


class Total(NamedTuple):
    state: State
    merged: list[Snapshot]
    misfits: dict[str, str]  # Why each of the other files cannot be added.


def leaves(state: State) -> list[State]:
    """The segments and the overflow, or the state itself."""
    return [state.overflow, *state.by_key().values()] if isinstance(state, Segmented) else [state]


def lifetime(state: State) -> float:
    """The seconds after which a row no longer matters."""
    leaf = state.overflow if isinstance(state, Segmented) else state
    if isinstance(leaf, Steps):
        timing = leaf.timing
        return max(timing.keep, timing.span + timing.delay) + 2 * timing.step
    return _HALF_LIVES_TO_VANISH * leaf.half_life if isinstance(leaf, Decayed) else math.inf


def last_time(state: State) -> float:
    """Unlike `newest`, this counts the rows of a fast clock."""
    times = [state.newest]
    for leaf in leaves(state):
        if isinstance(leaf, Steps) and leaf.by_index:
            times.append(leaf.timing.start(max(leaf.by_index)))
        elif isinstance(leaf, Decayed) and leaf.aside:
            times.append(leaf.aside.newest)
    return max(times)


def alike_groups(snapshots: Iterable[Snapshot]) -> list[list[Snapshot]]:
    """Split files into those that merge without losing anything."""
    groups: list[list[Snapshot]] = []
    for snapshot in snapshots:
        for group in groups:
            a, b = group[0].state, snapshot.state
            if a.alike(b) and a.settings.exact == b.settings.exact:
                group.append(snapshot)
                break
        else:
            groups.append([snapshot])
    return groups


def sum_of(group: Sequence[Snapshot], sums: Sums) -> State:
    """Add up one of `alike_groups` into an ordinary state."""
    first, *others = (snapshot.state for snapshot in group)
    settings = first.settings
    for other in others:
        settings = settings.shared_with(other.settings)
    if is_windowed(first.parameters()):
        return sums.counted(first.merged(*others)).retuned(settings)
    return first.retuned(settings).merged(*(other.retuned(settings) for other in others))


def total_of(snapshots: Sequence[Snapshot], sums: Sums, now: float) -> Total:
    leader = _leader(alike_groups(snapshots), now)
    fitting, misfits = [], []
    for snapshot in snapshots:
        state = _shaped_like(leader.state, snapshot.state)
        try:
            leader.state.shared_settings(state)
        except ValueError as error:
            misfits.append((snapshot, str(error)))
        else:
            fitting.append(snapshot._replace(state=state))
    first, *others = alike_groups(sorted(fitting, key=lambda each: each.name != leader.name))
    total = sum_of(first, sums)
    for group in others:
        other = sum_of(group, sums).advanced(total.newest)
        # Once its rows have aged out, an old deploy's settings go too.
        total += other if other.rows else other.retuned(total.settings)
    missed = {each.name: why for each, why in misfits if each.state.advanced(total.newest).rows}
    return Total(total, fitting, missed)


def _leader(groups: list[list[Snapshot]], now: float) -> Snapshot:
    """A file of the latest deploy that is still writing. Which wrote last makes no difference."""
    latest = min(max(each.stamp.written_at for group in groups for each in group), now)

    def is_recent(snapshot: Snapshot) -> bool:
        every = max((writer.every or 0 for writer in snapshot.writers), default=0)
        return not Writer("", snapshot.stamp.written_at, every).overdue(latest)

    def rank(group: list[Snapshot]) -> tuple[bool, float, str]:
        state = group[0].state
        tie_break = json.dumps([state.parameters(), state.settings.to_json()], sort_keys=True)
        return any(map(is_recent, group)), min(each.started for each in group), tie_break

    return max(groups, key=rank)[0]


def _shaped_like(model: State, state: State) -> State:
    """Take over the model's span, delay, keep and room for segments, which change no count."""
    if isinstance(model, Segmented) and isinstance(state, Segmented):
        if model.parameters() == state.parameters():
            return state
        if model.overflow.parameters()["type"] == state.overflow.parameters()["type"]:
            return state.mapped(lambda part: _shaped_like(model.overflow, part), model.max_segments)
    if isinstance(model, Steps) and isinstance(state, Steps):
        mine, wanted = state.timing, model.timing
        if mine != wanted and (mine.step, mine.origin) == (wanted.step, wanted.origin):
            return dataclasses.replace(state, timing=wanted).merged()  # That ages its steps anew.
    return state
