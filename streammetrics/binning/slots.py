"""A quicker way to a float32 score's bin on an automatic grid: a table with an entry per *slot*.

A slot is a region, followed by the top bits of the score's offset from that region's anchor, the
sign among them. Slots are as fine as the grid's finest tier, so each lies within one bin.
"""

import numpy as np
from numpy.typing import NDArray

from streammetrics.binning.grid import Grid
from streammetrics.binning.ordinals import count_at_or_below
from streammetrics.runtime.aliases import Floats

# The regions: from -2 to 0.25, to 0.75, to 2, and all else.
_ANCHORS = (0.0, 0.5, 1.0, 0.0)
# Scaling an offset sets subnormals apart from 0, and the largest floats from infinity.
NEAR_SCALE, FAR_SCALE = 2.0**24, 2.0**-24
# How many more bits a float32's fraction has than a key.
EXTRA_BITS = 3


def bins_of_slots(grid: Grid, edges: Floats) -> NDArray[np.uint16]:
    """Return each slot's bin; or nothing, for a grid so fine that they would not fit."""
    if len(edges) >= 1 << 16:
        return np.empty(0, np.uint16)
    step = 1 << (grid.shifts[-1] + EXTRA_BITS)
    # Below an anchor a slot, like a bin, includes its far end.
    sizes = np.arange(0, (1 << 31) + 1, step).clip(max=0x7F800000).astype(np.int32).view(np.float32)
    offsets = np.concatenate([sizes[:-1], -sizes[1:]], dtype=np.float64)
    scales = (NEAR_SCALE,) * 3 + (FAR_SCALE,)
    scores = [anchor + offsets / scale for anchor, scale in zip(_ANCHORS, scales, strict=True)]
    return count_at_or_below(edges, np.concatenate(scores)).astype(np.uint16)
