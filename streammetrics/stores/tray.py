"""A tally off the grid, and room into which a kernel copies small binary batches."""

import numpy as np

from streammetrics.inputs.rows import Rows
from streammetrics.stores.tally import Tally

TRAY_ROWS = 1 << 14


class Tray:
    """The kernel appends rows and raises `filled` in one call, and never writes below that mark.

    This spares each batch the objects of a new tally, which would take half its time.
    """

    __slots__ = ("_taken", "_tally", "filled", "scores", "settings", "sides")

    def __init__(self, tally: Tally, dtype: np.dtype[np.floating]) -> None:
        self.settings, self._tally, self._taken = tally.settings, tally, 0
        self.sides, self.scores = np.empty((TRAY_ROWS, 1), bool), np.empty((TRAY_ROWS, 1), dtype)
        self.filled = np.zeros(2, np.int64)

    def close(self) -> None:
        """Make the kernel refuse all further rows."""
        self.filled[1] = 1

    @property
    def rows(self) -> int:
        return self._tally.rows + self.filled.item(0) - self._taken

    def lent(self) -> Tally:
        tally, taken, filled = self._tally, self._taken, self.filled.item(0)
        if filled > taken:
            rows = Rows(self.sides[taken:filled], self.scores[taken:filled])
            tally = tally.plus_valid(rows, alone=True, private=True)
            self._tally, self._taken = tally, filled
        return tally
