"""Shards of earlier formats, rewritten in memory as the current one."""

import numpy as np

from streammetrics.binning.bins import default_bins, edges_from_json, edges_of
from streammetrics.binning.levels import GRID
from streammetrics.runtime.aliases import Json
from streammetrics.shards.container import Arrays


def upgraded(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    return _from_format_1(header, arrays) if header["version"] == 1 else (header, arrays)


def _from_format_1(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Every tally was on the grid. The default grid is taken as one that nobody chose."""
    settings = header.get("target", header)["settings"]
    columns = settings["columns"] or 1
    default = default_bins(columns if isinstance(columns, int) else len(columns))
    chosen = not edges_from_json(settings["bins"]).same_base(edges_of(default))
    settings |= {"exact": False if chosen else None, "bins_chosen": chosen}
    levels = np.full(len(arrays["tallies"]) // 4, GRID)
    return header, arrays | {"levels": levels, "lengths": levels[:0], "keys": levels[:0]}
