"""A recording as batches of windows, with the share of each that is clipped."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from rotorear.audio import Block, Damage, Samples, Source, read_blocks, read_windows, rebatch
from rotorear.audio.reading import runs_by_format
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import UnusableAudioError

_RAIL = 0.0005  # of the peak-to-peak range: a sample this near either extreme counts as clipped
_FEW_LEVELS = 32  # quiet 8-bit audio takes no more values
PIECES_A_SECOND = 2


class Listener:
    """Reads one recording at the model's rate. `seconds` and `damage` grow as it goes."""

    def __init__(self, source: Source, rate: int, blocks: Iterable[Block] | None = None) -> None:
        self.source, self.rate = source, rate
        self.seconds, self.damage = 0.0, Damage()
        self._blocks = read_blocks(source, self.damage) if blocks is None else blocks
        self._rails: deque[tuple[float, float]] = deque()  # each piece's middle, and its share
        self._clipped_until, self._clipped = 0, 0.0

    def batches(self, size: int) -> Iterator[tuple[Samples, list[float]]]:
        """(n, samples) windows, and each one's share of samples at the rails."""
        windows = read_windows(self.source, self.rate, WINDOW_SECONDS * self.rate, self._pieces())
        for batch in rebatch(windows, size):
            yield batch, [self._next_clipped() for _ in batch]

    def _pieces(self) -> Iterator[Block]:
        """Clipping shows only before channels are mixed and the rate is changed."""
        for blocks, rate, _ in runs_by_format(self._blocks):
            if rate < self.rate:  # the missing treble would pass for a fault
                raise UnusableAudioError(
                    self.source, f"is sampled at {rate} Hz; the model needs {self.rate} Hz or more"
                )
            for piece in rebatch(blocks, rate // PIECES_A_SECOND):
                self._rails.append((self.seconds + len(piece) / rate / 2, _at_rails(piece.ravel())))
                self.seconds += len(piece) / rate
                yield piece, rate

    def _next_clipped(self) -> float:
        self._clipped_until += WINDOW_SECONDS
        shares = []
        while self._rails and self._rails[0][0] < self._clipped_until:
            shares.append(self._rails.popleft()[1])
        if len(shares) >= PIECES_A_SECOND:  # else it is the last one, overlapping the previous
            self._clipped = sum(shares) / len(shares)
        return self._clipped


def _at_rails(samples: Samples) -> float:
    low, high = samples.min(), samples.max()
    margin = _RAIL * (high - low)
    # Zeros at an extreme are a dead channel or a dropout, not a rail.
    count = np.count_nonzero(samples >= high - margin) if high else 0
    count += np.count_nonzero(samples <= low + margin) if low else 0
    share = count / len(samples)
    coarse = share > 0.01 and high - low < 0.25 and len(np.unique(samples)) <= _FEW_LEVELS
    return 0.0 if coarse else float(share)
