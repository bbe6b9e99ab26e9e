"""What the page keeps of a recording of any length: a coarse spectrogram, and a fault's onset."""

import tempfile
from collections import deque

import numpy as np

from rotorear.audio import Samples
from rotorear.monitor.scanning import WindowBatch

_SLOTS = 256
_ALL_KEPT, _MOST_KEPT = 300, 2000  # windows
_NEAR = 4  # windows: an alarm is a running median, so it starts this near to a deviant window
_CLIP = 3  # windows


class TimeBins:
    """Sums consecutive rows into time slots. When those are full, neighbours merge."""

    def __init__(self, width: int) -> None:
        self._sums = np.zeros((_SLOTS, width), np.float32)
        self._rows, self._per_slot = 0, 1

    def add(self, rows: Samples) -> None:
        for row in rows:
            if self._rows == _SLOTS * self._per_slot:
                merged, self._per_slot = self._sums[0::2] + self._sums[1::2], 2 * self._per_slot
                self._sums = np.vstack([merged, np.zeros_like(merged)])
            self._sums[self._rows // self._per_slot] += row
            self._rows += 1

    def means(self) -> Samples:
        """The mean row of each slot in use."""
        counts = np.bincount(np.arange(self._rows) // self._per_slot).astype(np.float32)
        return np.asarray(self._sums[: len(counts)] / counts[:, None])


class Onsets:
    """Where an alarm starts is known only at the end, so the sound waits in a temporary file: all
    of its first minutes, and later what is near a deviant window."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(2**24)  # noqa: SIM115 (the caller closes it)
        self._places: dict[int, tuple[int, int]] = {}  # offset and size, by the window's number
        self._waiting: deque[tuple[int, bytes]] = deque(maxlen=_NEAR + 1)
        self._count, self._keep_until = 0, _ALL_KEPT

    def add(self, batch: WindowBatch) -> None:
        for audio, deviant in zip(batch.audio, batch.deviant, strict=True):
            self._waiting.append((self._count, audio.tobytes()))
            self._keep_until = max(self._keep_until, self._count + _NEAR if deviant else 0)
            while (
                self._waiting and self._count <= self._keep_until and len(self._places) < _MOST_KEPT
            ):
                number, content = self._waiting.popleft()
                self._places[number] = self.file.tell(), self.file.write(content)
            self._count += 1

    def clip(self, start: int, stop: int) -> tuple[int, Samples] | None:
        """The first window and the sound of a clip that lies mostly in these windows."""
        first = start - 1 if stop - start > 1 and start - 1 in self._places else start
        content = b""
        for number in range(first, min(stop, first + _CLIP)):
            if number not in self._places:
                return None
            self.file.seek(self._places[number][0])
            content += self.file.read(self._places[number][1])
        return first, np.frombuffer(content, np.float32)
