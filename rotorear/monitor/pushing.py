"""Pushing samples into a scan."""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import Block, Recording, Source, read_blocks
from rotorear.errors import RotorearError
from rotorear.monitor.finding import Event, Finding
from rotorear.monitor.scanning import Scan


class PushStream:
    """Takes samples in pieces of any length, and gives the events that a file of them would.

    Mixing, resampling and windowing pull their input, so they run in a thread of their own. It
    works only while `push` or `close` waits for it.
    """

    def __init__(
        self, start: Callable[[Source, Iterable[Block]], Scan], rate: int, name: str
    ) -> None:
        self._rate, self._name = rate, name
        self._blocks: SimpleQueue[list[Block] | None] = SimpleQueue()
        self._events: SimpleQueue[Event | bool] = SimpleQueue()  # a bool: whether it wants more
        empty = Recording(np.empty(0, np.float32), rate, name)
        list(read_blocks(empty))  # refuses a rate that is out of bounds
        self._scan = start(empty, _pull(self._blocks, self._events))
        thread = threading.Thread(target=_run, args=(self._scan, self._events), daemon=True)
        thread.start()
        weakref.finalize(self, _end, thread, self._blocks)
        self._open = True
        self._collect()

    def push(self, samples: NDArray[np.generic]) -> list[Event]:
        """Hear more samples, shaped as for `Recording`. Bad ones raise, and change nothing."""
        if not self._open:
            raise RotorearError(f"{self._name} is closed.")
        self._blocks.put(list(read_blocks(Recording(samples, self._rate, self._name))))
        events = self._collect()
        if not self._open:
            raise RotorearError(f"{self._name}: {self._scan.failure}")
        return events

    def finding(self) -> Finding:
        """The finding on the whole windows so far."""
        return self._scan.finding()

    def close(self) -> Finding:
        """End the stream, and judge it to its last sample."""
        if self._open:
            self._blocks.put(None)
            self._collect()
        return self.finding()

    def _collect(self) -> list[Event]:
        events = []
        while isinstance(item := self._events.get(), Event):
            events.append(item)
        self._open = item
        return events


def _pull(
    blocks: SimpleQueue[list[Block] | None], events: SimpleQueue[Event | bool]
) -> Iterator[Block]:
    events.put(True)
    for pushed in iter(blocks.get, None):
        yield from pushed or ()
        events.put(True)


def _run(scan: Scan, events: SimpleQueue[Event | bool]) -> None:
    try:
        for _ in scan.batches(1):
            if event := scan.change():
                events.put(event)
    finally:
        events.put(False)


def _end(thread: threading.Thread, blocks: SimpleQueue[list[Block] | None]) -> None:
    """For a stream that is dropped, or is open at exit, where a busy thread would abort Python."""
    blocks.put(None)
    if thread is not threading.current_thread():
        thread.join()
