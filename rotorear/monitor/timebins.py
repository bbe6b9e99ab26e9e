"""A fixed-size summary of rows that keep arriving."""

import numpy as np
from numpy.typing import NDArray

_SLOTS = 256


class TimeBins:
    """Sums consecutive rows into time slots. When those are full, neighbours merge."""

    def __init__(self, width: int) -> None:
        self._sums = np.zeros((_SLOTS, width), np.float32)
        self._rows, self._per_slot = 0, 1

    def add(self, rows: NDArray[np.float32]) -> None:
        for row in rows:
            if self._rows == _SLOTS * self._per_slot:
                merged, self._per_slot = self._sums[0::2] + self._sums[1::2], 2 * self._per_slot
                self._sums = np.vstack([merged, np.zeros_like(merged)])
            self._sums[self._rows // self._per_slot] += row
            self._rows += 1

    def means(self) -> NDArray[np.float32]:
        """The mean row of each slot in use."""
        counts = np.bincount(np.arange(self._rows) // self._per_slot).astype(np.float32)
        return np.asarray(self._sums[: len(counts)] / counts[:, None])
