"""The `serve` command."""

import math
import os
import re
from typing import Annotated

from typer import Argument

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.cli.options import Host, Metric, Port, Refresh, Threshold, listed, valued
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
    reference: Annotated[
        list[str] | None, valued("[NAME=]SHARD", "The scores to measure drift from.")
    ] = None,
    metric: Metric = None,
    refresh: Refresh = 15,
) -> None:
    """Serve folders of snapshots, each merged: a page at / and Prometheus metrics at /metrics."""
    from streammetrics.cli.serving import Site, listen

    places, shards = _by_name(folders, "folder"), _by_name(reference or [], "--reference")
    if "" in places and len(places) > 1:
        raise ValueError("with several folders, name each one's model: NAME=DIR NAME=DIR")
    if unknown := sorted(shards.keys() - places.keys() - {""}):
        raise ValueError(f"--reference names the model {unknown[0]}, but no folder has that name")
    for place in places.values():
        if os.path.exists(place) and not os.path.isdir(place):
            raise ValueError(f"{place}: not a folder")
    if threshold is not None and math.isnan(threshold):
        raise ValueError("--threshold must be a number")
    loaded = {name: load_reference(shard) for name, shard in shards.items()}
    references = dict.fromkeys(places, loaded.pop("")) | loaded if "" in loaded else loaded
    sources = {name: FolderReader(place, shards.values()).read for name, place in places.items()}
    site = Site(sources, threshold, references, refresh, listed(metric, "--metric"))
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


def load_reference(shard: str) -> Mergeable:
    counts = saving.load(shard)
    if len(counts.models) > 1:
        models = ", ".join(counts.models)
        raise ValueError(f"{shard} holds the models {models}, and a reference is of one")
    return counts.main()
