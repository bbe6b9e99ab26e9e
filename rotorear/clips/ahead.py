"""Decoding in other processes while this one imports PyTorch, which takes seconds."""

import contextlib
import itertools
import logging
import mmap
import multiprocessing
from collections.abc import Sequence

import numpy as np

from rotorear.audio import Samples, Source, read_windows
from rotorear.clips.reading import KEPT_BYTES, KEPT_WINDOWS_PER_CLIP, spare_cores


class ReadAhead:
    """Forks at once. Only short clips that decode without a word are kept: it is a mere head start,
    and whoever reads the others explains what is wrong with them."""

    def __init__(self, sources: Sequence[Source], rate: int, window: int, workers: int) -> None:
        self.form, workers = (rate, window), spare_cores(workers)
        self._sources = sources
        room = max(1, KEPT_BYTES // (4 * window * workers))  # pages cost nothing until written
        self._audio = _shared(np.float32, workers * room, window)
        self._spans = _shared(np.int64, len(sources), 2)
        numbered, fork = list(enumerate(sources)), multiprocessing.get_context("fork")
        self._workers = [
            fork.Process(
                target=self._fill, args=(numbered[n::workers], n * room, room), daemon=True
            )
            for n in range(workers)
        ]
        for worker in self._workers:
            worker.start()

    def finish(self) -> dict[Source, Samples]:
        """Stop, and hand over the windows of the clips that are done."""
        for worker in self._workers:
            worker.kill()
        for worker in self._workers:
            worker.join()
        spans = zip(self._sources, self._spans.tolist(), strict=True)
        return {source: self._audio[start:stop] for source, (start, stop) in spans if stop}

    def _fill(self, sources: Sequence[tuple[int, Source]], start: int, room: int) -> None:
        logging.getLogger("rotorear").handlers = [_Refusal()]
        end = start + room
        with contextlib.suppress(KeyboardInterrupt):
            for number, source in sources:
                with contextlib.suppress(Exception):
                    windows = itertools.chain.from_iterable(read_windows(source, *self.form))
                    found = list(itertools.islice(windows, KEPT_WINDOWS_PER_CLIP + 1))
                    if (stop := start + len(found)) > end:
                        return
                    if len(found) <= KEPT_WINDOWS_PER_CLIP:
                        np.stack(found, out=self._audio[start:stop])
                        self._spans[number, 0] = start
                        self._spans[number, 1] = start = stop  # last, for it marks the clip done


class _Refusal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        raise ValueError(record.getMessage())


def _shared(dtype: type[np.generic], *shape: int) -> np.ndarray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size), dtype).reshape(shape)
