"""The arithmetic of the automatic grids. Shard files depend on every number here.

A score's *distance* is to the nearest of 0, 0.5 and 1 (from 2 up, to 0 again, where subtracting 1
would round). Its *key* is the top 32 bits of that distance as a float64, less the exponent bias,
so a key rises by 2**20 per doubling. Shifting the key gives the *step*, in three nested tiers.
"""

from typing import NamedTuple

import numpy as np

from streammetrics.binning.ordinals import count_at_or_below
from streammetrics.runtime.aliases import Floats

KEY_BITS = 20
KEY_BIAS = 1023 << KEY_BITS


class Grid(NamedTuple):
    """Shifts per tier (coarse, medium, fine), and ranges as powers of two of the distance."""

    shifts: tuple[int, int, int]
    medium: tuple[int, int]
    fine: tuple[int, int]
    ceiling: int
    # Closer than this to 0, 0.5 or 1 (below, then above each) is one bin.
    floors: tuple[int, int, int, int, int, int]

    def step(self, key: int) -> int:
        coarse, medium, fine = self.shifts
        in_medium = min(max(key, self.medium[0] << KEY_BITS), self.medium[1] << KEY_BITS)
        in_fine = min(max(key, self.fine[0] << KEY_BITS), self.fine[1] << KEY_BITS)
        medium_extra = (in_medium >> medium) - (in_medium >> coarse)
        return (key >> coarse) + medium_extra + (in_fine >> fine) - (in_fine >> medium)

    def distances(self, low: int, high: int) -> Floats:
        """Return the distances strictly between 2**low and 2**high at which the step rises."""
        spans = ((-1024, 1024), self.medium, self.fine)
        tiers = [
            np.arange(start << KEY_BITS, stop << KEY_BITS, 1 << shift, dtype=np.int64)
            for (start, stop), shift in zip(spans, self.shifts, strict=True)
        ]
        keys = np.sort(np.concatenate(tiers))
        wanted = (keys > low << KEY_BITS) & (keys < high << KEY_BITS)
        wanted[1:] &= keys[1:] != keys[:-1]
        return ((keys[wanted] + KEY_BIAS) << 32).view(np.float64)

    def edges(self) -> Floats:
        below_0, above_0, below_half, above_half, below_1, above_1 = self.floors
        return np.concatenate(
            [
                -self.distances(below_0, self.ceiling)[::-1],
                [0.0],
                self.distances(above_0, -2),
                [0.25],
                0.5 - self.distances(below_half, -2)[::-1],
                [0.5],
                0.5 + self.distances(above_half, -2),
                [0.75],
                1.0 - self.distances(below_1, -2)[::-1],
                [1.0],
                1.0 + self.distances(above_1, 0),
                [2.0],
                self.distances(1, self.ceiling),
            ]
        )

    def constants(self, edges: Floats) -> list[int]:
        """Return what the index kernel needs, in the order in which it unpacks them."""
        limits = [power << KEY_BITS for power in (*self.medium, *self.fine)]
        floors = [self.step(power << KEY_BITS) for power in (*self.floors, 1)]
        origins = count_at_or_below(edges, [0.0, 0.5, 1.0, 2.0]).tolist()
        return [*self.shifts, *limits, (self.ceiling << KEY_BITS) - 1, *floors, *origins]


def _shift(bins_per_doubling: int) -> int:
    return KEY_BITS + 1 - bins_per_doubling.bit_length()


def full_grid(resolution: int) -> Grid:
    """Cover all of float64. Floats near 0.5 and 1 are too far apart for floors under 2**-51."""
    coarse = min(resolution, 2)
    medium = min(max(resolution // 8, coarse), 256)
    shifts = (_shift(coarse), _shift(medium), _shift(resolution))
    return Grid(shifts, (-44, 44), (-24, 24), 1024, (-1023, -1023, -51, -51, -51, -51))


def compact_grid(resolution: int) -> Grid:
    """Spend the few bins of a many-class model on probabilities and logits of usual size."""
    shifts = (KEY_BITS + 2, _shift(resolution // 4), _shift(resolution))
    return Grid(shifts, (-44, 16), (-20, 4), 128, (-12, -1023, -12, -12, -52, -4))
