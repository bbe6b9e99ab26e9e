"""Pushing samples into a scan."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import Block, Recording, read_blocks
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import RotorearError
from rotorear.monitor.finding import Event, Finding
from rotorear.monitor.listening import PIECES_A_SECOND
from rotorear.monitor.scanning import Enrolment, Scan

_RESAMPLER_DELAY = 0.25  # seconds, at most
_FEW = 8  # a piece this short may have more channels than frames


class PushStream:
    """Takes samples in pieces of any length, and gives the events that a file of them would.

    Samples wait in a queue. The scan reads from it, and is stepped only when a window is there.
    """

    def __init__(self, enrolment: Enrolment, rate: int, name: str, channels: int | None) -> None:
        self._rate, self._name, self._channels = rate, name, channels
        self._channels_first = self._closed = False
        self._queue: deque[Block] = deque()
        self._frames = 0
        self._delay = 0 if rate == enrolment.model.rate else _RESAMPLER_DELAY
        empty = Recording(np.empty(0, np.float32), rate, name)
        list(read_blocks(empty))  # refuses a rate that is out of bounds
        self._scan = Scan(enrolment, empty, self._blocks())
        self._batches = self._scan.batches(1)

    def push(self, samples: NDArray[np.generic]) -> list[Event]:
        """Hear more samples, shaped as for `Recording`. Bad ones raise, and change nothing."""
        if self._closed:
            raise RotorearError(f"{self._name} is closed.")
        samples = self._frames_first(np.asarray(samples))
        self._queue += list(read_blocks(Recording(samples, self._rate, self._name)))
        self._frames += len(samples)
        readable = self._frames - self._frames % (self._rate // PIECES_A_SECOND)
        events = []
        while readable / self._rate >= WINDOW_SECONDS * (self._scan.windows + 1) + self._delay:
            if next(self._batches, None) is None:
                self._closed = True
                raise RotorearError(f"{self._name}: {self._scan.failure}")
            if event := self._scan.change():
                events.append(event)
        return events

    def finding(self) -> Finding:
        """The finding on the whole windows so far."""
        return self._scan.finding()

    def close(self) -> Finding:
        """End the stream, and judge it to its last sample."""
        self._closed = True
        for _ in self._batches:
            pass
        return self.finding()

    def _blocks(self) -> Iterator[Block]:
        while self._queue or not self._closed:
            yield self._queue.popleft()

    def _frames_first(self, samples: NDArray[np.generic]) -> NDArray[np.generic]:
        """The first piece shows which axis holds the channels: the shorter, unless it is given."""
        if samples.ndim != 2 or not samples.size:
            return samples.reshape(0) if samples.ndim == 2 else samples
        rows, columns = samples.shape
        if self._channels is None and rows < columns <= _FEW:
            raise RotorearError(f"{self._name}: for pieces this short, give stream(channels=N).")
        channels = self._channels or min(rows, columns)
        if channels not in samples.shape:
            raise RotorearError(f"{self._name} has {channels} channels, not {samples.shape}.")
        if rows != columns:
            self._channels, self._channels_first = channels, rows == channels
        return samples.T if self._channels_first else samples
