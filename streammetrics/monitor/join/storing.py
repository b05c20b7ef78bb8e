"""What waits in a `LabelJoin`, as part of a shard and back."""

import math

import numpy as np

from streammetrics.inputs import names
from streammetrics.inputs.arrays import factorize
from streammetrics.inputs.clock import moment
from streammetrics.inputs.settings import Settings
from streammetrics.monitor.join.checking import as_objects, blank_tables
from streammetrics.monitor.join.pairing import COUNTERS, Pairing, Progress
from streammetrics.monitor.join.waiting import Entries
from streammetrics.runtime.aliases import Array, Json
from streammetrics.runtime.limits import MAX_WEIGHT
from streammetrics.shards.container import Arrays
from streammetrics.stores.state import require, whole

# The array that each column goes to, table after table. Keys and labels go as places in a list.
_ARRAYS = {"score": "scores", "weight": "row_weights", "key": "places", "label": "places"}


def to_shard(pairing: Pairing) -> tuple[Json, Arrays]:
    tables, kept = [table.kept() for table in pairing.tables], pairing.kept
    parts: dict[str, list[Array]] = {name: [] for name in ("ids", "times", *_ARRAYS.values())}
    for ids, times, values in tables:
        for name, column in {"ids": ids, "times": times, **values}.items():
            parts[_ARRAYS.get(name, name)].append(column.ravel())
    arrays = {name: np.concatenate(columns) for name, columns in parts.items()}
    distinct, arrays["places"] = factorize(arrays["places"])
    return {
        "now": kept.now if kept.now > -math.inf else None,
        "on_wall_clock": kept.on_wall_clock,
        "counters": kept.counters,
        "waiting": [len(table.ids) for table in tables],
        "values": list(map(names.to_json, distinct)),
    }, arrays


def progress(state: Json) -> Progress:
    counters = {name: whole(state["counters"][name], name) for name in COUNTERS}
    now = -math.inf if state["now"] is None else moment(state["now"], "now")
    return Progress(counters, now, bool(state["on_wall_clock"]))


def tables(state: Json, arrays: Arrays, settings: Settings) -> list[Entries]:
    require(arrays["ids"].dtype == np.uint64, "its ids are no fingerprints")
    require(arrays["places"].min(initial=0) >= 0, "a key or label is unknown")
    values = as_objects(list(map(names.from_json, state["values"])))
    unread = arrays | {"places": values[arrays["places"]]}

    def take(name: str, count: int, blank: Array) -> Array:
        size = count * math.prod(blank.shape[1:])
        require(size <= len(unread[name]), f"{name} end early")
        taken, unread[name] = unread[name][:size], unread[name][size:]
        return taken.astype(blank.dtype).reshape(count, *blank.shape[1:])

    found = []
    for stored, blank in zip(state["waiting"], blank_tables(settings), strict=True):
        count = whole(stored, "a number of waiting rows")
        ids, times = take("ids", count, blank.ids), take("times", count, blank.times)
        columns = {name: take(_ARRAYS[name], count, each) for name, each in blank.values.items()}
        found.append(_checked(Entries(ids, times, columns), settings))
    require(not len(unread["times"]), "it has spare times")
    return found


def _checked(entries: Entries, settings: Settings) -> Entries:
    task, values = settings.task, entries.values
    require((entries.times < math.inf).all(), "a pending row has no time")
    if "score" in values:
        scores, weights = values["score"], values["weight"]
        require(not np.isnan(scores).any(), "a pending row is NaN")
        require(
            task.curves or np.isin(scores, range(task.width)).all(), "a pending class is unknown"
        )
        require(not ((weights < 0) | (weights > MAX_WEIGHT)).any(), "a weight is bad")
    if "label" in values:
        _, unknown, ignored = task.decode(
            values["label"].reshape(len(entries.ids), task.width**task.by_entry)
        )
        known = unknown is None or (ignored is not None and ignored[unknown].all())
        require(known, "a pending label is unknown")
    return entries
