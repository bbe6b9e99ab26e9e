"""The sound around the start of a fault, kept as a recording goes by."""

from collections import deque

import numpy as np

from rotorear.audio import Samples
from rotorear.monitor.scanning import WindowBatch

_KEPT = 32
_WINDOWS = 3  # the one before an onset, its own, and the next


class Onsets:
    """Which deviation becomes an alarm shows only later, so the longest few are all kept."""

    def __init__(self) -> None:
        self._recent: deque[Samples] = deque(maxlen=_WINDOWS)
        self._sounds: dict[int, list[Samples]] = {}  # by the number of the first deviant window
        self._lengths: dict[int, int] = {}
        self._count, self._start = 0, -1

    def add(self, batch: WindowBatch) -> None:
        for audio, deviant in zip(batch.audio, batch.deviant, strict=True):
            self._recent.append(audio.copy())
            if self._count - 1 in self._sounds:
                self._sounds[self._count - 1].append(self._recent[-1])
            if deviant and self._start < 0:
                if len(self._sounds) == _KEPT:  # the latest of the shortest
                    shortest = min(reversed(self._lengths), key=self._lengths.__getitem__)
                    del self._sounds[shortest], self._lengths[shortest]
                self._start, self._sounds[self._count] = self._count, list(self._recent)[-2:]
            if deviant:
                self._lengths[self._start] = self._count + 1 - self._start
            else:
                self._start = -1
            self._count += 1

    def near(self, window: int) -> tuple[int, Samples] | None:
        """The sound of the onset nearest to a window, and the window that it starts at."""
        if not self._sounds:
            return None
        onset = min(self._lengths, key=lambda n: max(n - window, window - n - self._lengths[n] + 1))
        return max(0, onset - 1), np.concatenate(self._sounds[onset])
