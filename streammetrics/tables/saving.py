"""`Counts` in a shard.

The counts of one model are stored as its accumulator or `Segments`, which `load` returns, with any
periods and buckets in an annex. Those of several models, or of predicted classes, are all in it.
"""

from collections import Counter

import numpy as np

from streammetrics.accumulators.mergeable import Mergeable, like, state_of
from streammetrics.accumulators.segments import Segments
from streammetrics.accumulators.stored import from_bytes
from streammetrics.inputs import names
from streammetrics.runtime.aliases import Array, Json
from streammetrics.shards import container, decoder, encoder, files, migrations, remote
from streammetrics.shards.container import Arrays
from streammetrics.stores.state import require, whole
from streammetrics.tables.counts import PAIRED, REASONS, SEGMENTS, TOTAL, Counts, Cut
from streammetrics.tables.crosstab import SCALES, Axis, Crosstab, summed
from streammetrics.tables.periods import Period

ANNEX = "evaluation"
_AS_THEY_ARE = (
    "by",
    "cluster",
    "ignored",
    "too_recent",
    "join",
    "spellings",
    "targets",
    "mixed_thresholds",
    "label",
    "pos_label",
    "first_fault",
    "notes",
    "bands",
)
_LISTS = ("by", "mixed_thresholds", "label", "pos_label", "notes")
_SLICE_ARRAYS = {"slice_keys": "i8", "slice_places": "i4", "slice_sums": "f8"}


def annex_of(counts: Counts, without: Mergeable | None = None) -> tuple[Json, Arrays]:
    """A total that follows from the segments is left out."""
    shards = [
        (name, cut, state.to_bytes())
        for name, states in counts.models.items()
        for cut, state in states.items()
        if state is not without and (cut != TOTAL or SEGMENTS not in states)
    ]
    facts = {name: getattr(counts, name) for name in _AS_THEY_ARE} | {
        "models": list(counts.models),
        "states": [[*place, len(data)] for *place, data in shards],
        "every": counts.period and str(counts.period),
        "timezone": counts.period and counts.period.timezone,
        "exceptions": [
            [reason, cut, names.to_json(key), rows]
            for (reason, cut, key), rows in counts.exceptions.items()
        ],
        "slices": [[*key, _shape_of(table)] for key, table in counts.slices.items()],
        "slice_texts": list(counts.slice_texts.items()),
    }
    arrays = {ANNEX: np.frombuffer(b"".join(data for *_, data in shards), np.uint8)}
    return {ANNEX: facts}, arrays | (_slice_arrays(counts) if counts.slices else {})


def _shape_of(table: Crosstab) -> Json:
    axes = [[len(axis.keys), axis.level] for axis in table.axes]
    return {"axes": axes, "entries": len(table.scores), "sums": len(table.sums)}


def _slice_arrays(counts: Counts) -> Arrays:
    tables = counts.slices.values()
    parts: tuple[list[Array], ...] = (
        [axis.keys for table in tables for axis in table.axes],
        [places for table in tables for places in table.places],
        [amounts for table in tables for amounts in (*table.sums, table.scores)],
    )
    return {
        name: np.concatenate(each, dtype=kind)
        for (name, kind), each in zip(_SLICE_ARRAYS.items(), parts, strict=True)
    }


def _slices_from(listed: list[list[Json]], arrays: Arrays) -> dict[tuple[str, str, Cut], Crosstab]:
    rest = {name: arrays[name].astype(kind) for name, kind in _SLICE_ARRAYS.items() if listed}

    def taken(name: str, length: object) -> Array:
        first, rest[name] = np.split(rest[name], [whole(length, "a length", 1)])
        require(len(first) == length, f"{name} end early")
        return first

    found = {}
    for model, column, cut, shape in listed:
        axes = tuple(Axis(taken("slice_keys", n), whole(at, "a level")) for n, at in shape["axes"])
        sizes = [*(len(axis.keys) for axis in axes), 2]
        places = tuple(taken("slice_places", shape["entries"]) for _ in sizes)
        require(shape["sums"] in (1, 3), "a slice has unknown sums")
        *sums, scores = (taken("slice_sums", shape["entries"]) for _ in range(shape["sums"] + 1))
        inside = all(0 <= at.min() <= at.max() < n for at, n in zip(places, sizes, strict=True))
        known = all(a.level < len(scale.steps) for a, scale in zip(axes, SCALES, strict=True))
        require(inside and known and np.min(sums) >= 0, "a slice is out of range")
        key = str(model), str(column), tuple(map(str, cut))
        found[key] = summed(Crosstab(axes, places, np.array(sums), scores))
    return found


def to_bytes(counts: Counts) -> bytes:
    first, *others = counts.models
    if others or counts.spellings is not None:
        header, arrays = annex_of(counts)
        return container.pack({"object": {"type": ANNEX}} | header, arrays)
    main = counts.main(first)
    (header, arrays), (more, more_arrays) = encoder.to_shard(state_of(main)), annex_of(counts, main)
    return container.pack(header | more, arrays | more_arrays)


def _states_from(
    facts: Json, arrays: Arrays, main: Mergeable | None
) -> dict[str, dict[Cut, Mergeable]]:
    models: dict[str, dict[Cut, Mergeable]] = {str(name): {} for name in facts["models"]}
    start = 0
    for name, parts, length in facts["states"]:
        cut, end = tuple(map(str, parts)), start + whole(length, "a length")
        state = from_bytes(arrays[ANNEX][start:end].tobytes(), Mergeable)
        require(isinstance(state, Segments) == bool(cut), "a part is of the wrong kind")
        if "bucket" in cut and cut != PAIRED:  # Those of format 2 are finer.
            held = state_of(state)
            state = like(state, held.retuned(held.settings.of_buckets))
        models[name][cut], start = state, end
    for states in models.values():
        if main is not None:
            states[SEGMENTS if isinstance(main, Segments) else TOTAL] = main
        alike = {*states} == {*next(iter(models.values()))}
        require(alike and {TOTAL, SEGMENTS} & {*states}, "a part is missing")
    require(models, "it has no model")
    return models


def from_annex(header: Json, arrays: Arrays, main: Mergeable | None = None) -> Counts:
    """Call it within `container.reading`. `main` is the shard's own object, if that is a state."""
    facts = header.get(ANNEX, {"models": [""], "states": []})
    every, timezone, cluster, fault = (
        facts.get(key) and str(facts[key])
        for key in ("every", "timezone", "cluster", "first_fault")
    )
    exceptions = {
        (reason, tuple(cut), names.from_json(key)): whole(rows, "a number of rows")
        for reason, cut, key, rows in facts.get("exceptions", ())
    }
    require(all(key[0] in REASONS for key in exceptions), "rows are left out for no known reason")
    spellings = facts.get("spellings")
    lists: Json = {name: list(map(str, facts.get(name, ()))) for name in _LISTS}
    return Counts(
        _states_from(facts, arrays, main),
        period=Period.of(every, timezone) if every else None,
        cluster=cluster,
        ignored=whole(facts.get("ignored", 0), "the ignored rows"),
        too_recent=whole(facts.get("too_recent", 0), "the recent rows"),
        join={str(key): whole(count, key) for key, count in facts.get("join", {}).items()},
        exceptions=Counter(exceptions),
        slices=_slices_from(facts.get("slices", []), arrays),
        slice_texts={int(key): str(text) for key, text in facts.get("slice_texts", ())},
        spellings=None if spellings is None else _texts(spellings),
        targets=_texts(facts.get("targets", {})),
        first_fault=fault,
        bands={str(k): list(map(float, v)) for k, v in facts.get("bands", {}).items()},
        **lists,
    )


def _texts(stored: Json) -> dict[str, str]:
    return {key: str(text) for key, text in stored.items()}


def load(path: str) -> Counts:
    """Read any shard. That of a `LabelJoin` gives its target."""
    with files.opened(path) as file, container.reading(remote.shown(path)):
        header, arrays = migrations.upgraded(*container.unpack(file))
        if header["object"]["type"] == ANNEX:
            return from_annex(header, arrays)
        state = decoder.from_shard(header.get("target", header), arrays)
        return from_annex(header, arrays, like(None, state))
