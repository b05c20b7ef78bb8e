"""`Counts` in a shard.

The counts of one model are stored as its accumulator or `Segments`, which `load` returns, with any
periods and buckets in an annex. Those of several models are all in the annex.
"""

import dataclasses

import numpy as np

from streammetrics.accumulators.mergeable import Mergeable, like, state_of
from streammetrics.accumulators.segments import Segments
from streammetrics.accumulators.stored import from_bytes
from streammetrics.runtime.aliases import Json
from streammetrics.shards import container, decoder, encoder, files, migrations, remote
from streammetrics.shards.container import Arrays
from streammetrics.stores.state import require, whole
from streammetrics.tables.counts import SEGMENTS, TOTAL, Counts, Cut
from streammetrics.tables.periods import Period

ANNEX = "evaluation"


def annex_of(counts: Counts, without: Mergeable | None = None) -> tuple[Json, Arrays]:
    """A total that follows from the segments is left out."""
    shards = [
        (name, cut, state.to_bytes())
        for name, states in counts.models.items()
        for cut, state in states.items()
        if state is not without and (cut != TOTAL or SEGMENTS not in states)
    ]
    facts = {field.name: getattr(counts, field.name) for field in dataclasses.fields(counts)}
    facts |= {
        "models": list(counts.models),
        "states": [[*place, len(data)] for *place, data in shards],
    }
    del facts["labels_seen"]
    return {ANNEX: facts}, {ANNEX: np.frombuffer(b"".join(data for *_, data in shards), np.uint8)}


def to_bytes(counts: Counts) -> bytes:
    first, *others = counts.models
    if others:
        header, arrays = annex_of(counts)
        return container.pack({"object": {"type": ANNEX}} | header, arrays)
    main = counts.main(first)
    (header, arrays), (more, more_arrays) = encoder.to_shard(state_of(main)), annex_of(counts, main)
    return container.pack(header | more, arrays | more_arrays)


def from_annex(header: Json, arrays: Arrays, main: Mergeable | None = None) -> Counts:
    """Call it within `container.reading`. `main` is the shard's own object, if that is a state."""
    facts, start = header.get(ANNEX, {"models": [""], "states": []}), 0
    models: dict[str, dict[Cut, Mergeable]] = {str(name): {} for name in facts["models"]}
    for name, cut, length in facts["states"]:
        end = start + whole(length, "a length")
        state = from_bytes(arrays[ANNEX][start:end].tobytes(), Mergeable)
        require(isinstance(state, Segments) == bool(cut), "a part is of the wrong kind")
        models[name][tuple(map(str, cut))], start = state, end
    for states in models.values():
        if main is not None:
            states[SEGMENTS if isinstance(main, Segments) else TOTAL] = main
        alike = {*states} == {*next(iter(models.values()))}
        require(alike and {TOTAL, SEGMENTS} & {*states}, "a part is missing")
    require(models, "it has no model")
    every, cluster, fault = (
        facts.get(key) and str(facts[key]) for key in ("every", "cluster", "first_fault")
    )
    return Counts(
        models,
        list(map(str, facts.get("by", ()))),
        every and str(Period(every)),
        cluster,
        whole(facts.get("ignored", 0), "the ignored rows"),
        {str(key): whole(count, key) for key, count in facts.get("join", {}).items()},
        fault,
        notes=list(map(str, facts.get("notes", ()))),
        bands={str(k): list(map(float, v)) for k, v in facts.get("bands", {}).items()},
    )


def load(path: str) -> Counts:
    """Read any shard. That of a `LabelJoin` gives its target."""
    with files.opened(path) as file, container.reading(remote.shown(path)):
        header, arrays = migrations.upgraded(*container.unpack(file))
        if header["object"]["type"] == ANNEX:
            return from_annex(header, arrays)
        state = decoder.from_shard(header.get("target", header), arrays)
        return from_annex(header, arrays, like(None, state))
