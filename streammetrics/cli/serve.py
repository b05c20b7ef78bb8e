"""The `serve` command."""

import os
import re
from collections.abc import Collection
from typing import Annotated

from typer import Argument

from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.analysis import live_gate
from streammetrics.analysis.query import Query
from streammetrics.cli.options import (
    Host,
    LiveRequire,
    Metric,
    MinRows,
    Port,
    Reference,
    Refresh,
    Threshold,
    listed,
)
from streammetrics.cli.presenting import warn
from streammetrics.shards import remote
from streammetrics.snapshots.reader import FolderReader
from streammetrics.tables import saving


def serve(
    folders: Annotated[
        list[str],
        Argument(metavar="[NAME=]DIR...", help="The folder or URL of each model's snapshots."),
    ],
    host: Host = "127.0.0.1",
    port: Port = 9108,
    threshold: Threshold = None,
    reference: Reference = None,
    metric: Metric = None,
    require: LiveRequire = None,
    min_rows: MinRows = 0,
    refresh: Refresh = 15,
) -> None:
    """Serve folders of snapshots, each merged: a page at / and Prometheus metrics at /metrics."""
    from streammetrics.cli.serving import Site, listen

    places, shards = _by_name(folders, "folder"), _by_name(reference or [], "--reference")
    if "" in places and len(places) > 1:
        raise ValueError("with several folders, name each one's model: NAME=DIR NAME=DIR")
    for place in places.values():
        if os.path.exists(place) and not os.path.isdir(place):
            raise ValueError(f"{place}: not a folder")
    given = {"threshold": threshold, "require": require, "min_rows": min_rows}
    query = Query.of(given | {"metric": listed(metric, "--metric")})
    # What the folders will hold is not known yet.
    kinds = [BinaryMetrics(), MulticlassMetrics(2), MultilabelMetrics(2)]
    live_gate.check(query, kinds, list(places), by=True)
    references = references_of(reference or [], places)
    sources = {name: FolderReader(place, shards.values()).read for name, place in places.items()}
    site = Site(sources, query, references, refresh)
    for place in places.values():
        if not remote.is_url(place) and not os.path.exists(remote.local(place)):
            warn(f"{place} does not exist yet; it will be read once it does")
    listen(site, host, port)


def _by_name(arguments: list[str], what: str) -> dict[str, str]:
    """An argument without a name goes under "". A path that exists, such as day=1, has none."""
    paths: dict[str, str] = {}
    for argument in arguments:
        named = not os.path.exists(argument) and re.fullmatch(r"(\w[\w.-]*)=(.*)", argument)
        name, path = named.groups() if named else ("", argument)
        if not path:
            raise ValueError(f"{argument!r} names no {what}")
        if name in paths:
            raise ValueError(
                f"the model {name} is given more than one {what}"
                if name
                else f"with more than one {what}, name each one's model: NAME={path}"
            )
        paths[name] = path
    return paths


def references_of(arguments: list[str], models: Collection[str]) -> dict[str, Mergeable]:
    """One without a name is for every model. A shard of several models has each under its own."""
    shards, found = _by_name(arguments, "--reference"), {}
    if unknown := sorted(shards.keys() - {*models, ""}):
        raise ValueError(f"--reference names the model {unknown[0]}, but no model has that name")
    loaded = {shard: saving.load(shard) for shard in shards.values()}
    for model in models:
        if shard := shards.get(model, shards.get("")):
            held = loaded[shard].models
            if len(held) > 1 and model not in held:
                raise ValueError(
                    f"{shard} holds the models {', '.join(held)}, and not this one; save a "
                    "reference of one model alone"
                )
            found[model] = loaded[shard].main(model if len(held) > 1 else None)
    return found
