"""The sound around the start of a fault, kept as a recording goes by."""

import tempfile
from collections import deque

import numpy as np

from rotorear.audio import Samples
from rotorear.monitor.scanning import WindowBatch

_ALL_KEPT, _MOST_KEPT = 300, 2000  # windows
_NEAR = 4  # windows: an alarm is a running median, so it starts this near to a deviant window
_CLIP = 3  # windows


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
