"""Shards of earlier formats, rewritten in memory as the current one."""

import numpy as np

from streammetrics.binning.bins import default_bins, edges_from_json, edges_of
from streammetrics.binning.levels import GRID
from streammetrics.inputs import names
from streammetrics.inputs.ids import of_each
from streammetrics.runtime.aliases import Json
from streammetrics.shards.container import Arrays


def upgraded(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    for upgrade in (_from_format_1, _from_format_2)[header["version"] - 1 :]:
        header, arrays = upgrade(header, arrays)
    return header, arrays


def _from_format_1(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Every tally was on the grid. The default grid is taken as one that nobody chose."""
    settings = header.get("target", header)["settings"]
    columns = settings["columns"] or 1
    default = default_bins(columns if isinstance(columns, int) else len(columns))
    chosen = not edges_from_json(settings["bins"]).same_base(edges_of(default))
    settings |= {"exact": False if chosen else None, "bins_chosen": chosen}
    if "target" in header:
        header, arrays = _with_tables_of_ids(header, arrays)
    levels = np.full(len(arrays["tallies"]) // 4, GRID)
    return header, arrays | {"levels": levels, "lengths": levels[:0], "keys": levels[:0]}


def _with_tables_of_ids(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """A `LabelJoin` had its ids, keys, weights and labels themselves in its header."""
    state, multilabel = header["state"], header["target"]["settings"]["kind"] == "multilabel"
    keys, labels, ids = state["keys"], state["labels"], list(map(names.from_json, state["ids"]))
    entries = [entry for row in labels for entry in row] if multilabel else labels
    waiting = [len(keys), len(labels), len(ids) - len(keys) - len(labels), 0]
    return header | {"state": state | {"waiting": waiting, "values": keys + entries}}, arrays | {
        "ids": of_each(ids).ravel(),
        "row_weights": np.array(state["weights"], np.float64),
        "places": np.arange(len(keys) + len(entries)),
    }


def _from_format_2(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """No tally has squared weights, or knows of rows whose scores do not add up to 1."""
    if "tallies" not in arrays:  # An evaluation is made of whole shards.
        return header, arrays
    heads = np.pad(arrays["tallies"].reshape(-1, 4), ((0, 0), (0, 1)))
    return header, arrays | {"tallies": heads.ravel(), "squares": np.empty(0)}
