"""One file of a folder: a shard whose header also says who wrote it."""

import io
import math
import os
import re
import secrets
import socket
from typing import NamedTuple

from streammetrics.runtime.aliases import Json
from streammetrics.runtime.limits import MAX_FILE_BYTES
from streammetrics.shards import container, decoder, encoder, migrations, records
from streammetrics.snapshots.fleet import Writer
from streammetrics.snapshots.storage import Stamp, Storage
from streammetrics.stores.state import State, require

WORKER, ARCHIVE = "worker-", "retired-"
# Seconds for which a writer that ended without a word stays listed, and keeps its file.
BENEFIT_OF_DOUBT = 3600.0
MOST_HELD = 256  # Names that an archive remembers.


class Snapshot(NamedTuple):
    name: str
    stamp: Stamp
    state: State  # If `is_windowed`, it holds a `records.Record` for each tally.
    started: float  # When its earliest writer did.
    writers: tuple[Writer, ...]  # Its own or, in an archive, those that ended without closing.
    replaces: tuple[str, ...]
    foldable: bool  # Its writer cannot replace it once its staging folder is gone.
    holds: tuple[str, ...] = ()  # The latest files folded into it, directly or not.
    resets: int = 0  # How often its writer's rows have started again.


def is_snapshot(name: str) -> bool:
    return name.startswith((WORKER, ARCHIVE))


def this_host() -> str:
    return re.sub(r"[^A-Za-z0-9-]", "_", socket.gethostname())[:64]


def new_name() -> str:
    """A name that no other process has, or will have."""
    return f"{os.getpid()}-{secrets.token_hex(6)}@{this_host()}"


def is_windowed(parameters: Json) -> bool:
    return bool(parameters.get("template", parameters)["type"] == "window")


def check_size(storage: Storage, name: str, stamp: Stamp) -> None:
    if stamp.size > 2 * MAX_FILE_BYTES:
        raise ValueError(f"cannot load {storage.name_of(name)}: it is oversized")


def parsed(
    storage: Storage, name: str, stamp: Stamp, data: bytes, earlier: Snapshot | None = None
) -> Snapshot:
    """What is unchanged since an `earlier` version of the file is shared with that."""
    with container.reading(storage.name_of(name)):
        header, arrays = migrations.upgraded(*container.unpack(io.BytesIO(data)))
        if "settings" not in header:
            raise ValueError("it holds nothing that can be merged")
        known = earlier.state if earlier and is_windowed(earlier.state.parameters()) else None
        build = records.unbuilt(known) if is_windowed(header["object"]) else None
        state = decoder.from_shard(header, arrays, build)
        writers = tuple(_writer(stored, stamp) for stored in header.get("writers", ()))
        if "writers" not in header and name.startswith(WORKER):
            writers = (Writer(name.removeprefix(WORKER).removesuffix(".npz"), stamp.written_at),)
        # Snapshots that do not say are from before any that do.
        unsaid = -math.inf if is_snapshot(name) else stamp.written_at
        started = _seconds(header["started"]) if "started" in header else unsaid
        facts = started, writers, _names(header, "replaces"), bool(header.get("foldable"))
        resets = header.get("resets", 0)
        require(isinstance(resets, int), "its resets are not a whole number")
        return Snapshot(name, stamp, state, *facts, _names(header, "holds"), resets)


def replaced_by(storage: Storage, name: str, data: bytes) -> tuple[str, ...]:
    return _listed(storage, name, data, "replaces")


def may_hold(storage: Storage, archive: str, data: bytes, name: str) -> bool:
    """Whether a file may have been folded into this archive."""
    held = _listed(storage, archive, data, "holds")
    return name in held or len(held) >= MOST_HELD


def _listed(storage: Storage, name: str, data: bytes, key: str) -> tuple[str, ...]:
    with container.reading(storage.name_of(name)):
        return _names(container.unpack(io.BytesIO(data), header_only=True)[0], key)


def _names(header: Json, key: str) -> tuple[str, ...]:
    names = header.get(key, [])
    require(isinstance(names, list), f"it does not list the files that it {key}")
    return tuple(map(str, names))


def _seconds(stored: float) -> float:
    require(math.isfinite(stored), "a time is not finite")
    return float(stored)


def _writer(stored: Json, stamp: Stamp) -> Writer:
    written_at = _seconds(stored.get("written_at", stamp.written_at))
    return Writer(
        str(stored["name"]), written_at, _seconds(stored["every"]), bool(stored["closed"])
    )


def to_bytes(state: State, started: float, writers: list[Json], **more: object) -> bytes:
    header, arrays = encoder.to_shard(state)
    return container.pack(header | {"started": started, "writers": writers} | more, arrays)
