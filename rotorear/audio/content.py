"""The bytes of a file or a pipe, and the views of them that FFmpeg reads."""

import os
import re
from collections.abc import Generator, Mapping
from types import SimpleNamespace
from typing import BinaryIO, NamedTuple

from rotorear.audio.sources import Pcm

_LOOK_BACK = 2**20
_MARKER_BYTES = 16  # the most that a marker spans


class FileContent:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)

    def read(self, offset: int, size: int, at_least: int | None = None) -> bytes:
        if offset >= self.size:
            return b""
        self._file.seek(offset)
        return self._file.read(min(size, self.size - offset))


class PipeContent:
    """Reads may go back a megabyte."""

    size = None

    def __init__(self, file: BinaryIO) -> None:
        self._read = getattr(file, "read1", file.read)  # `read` would wait for a full buffer
        self._kept, self._start = bytearray(), 0

    def read(self, offset: int, size: int, at_least: int | None = None) -> bytes:
        """Up to `size` bytes. It waits for all of them, or only for `at_least` so many."""
        needed = offset + (size if at_least is None else at_least)
        while self._start + len(self._kept) < needed and (more := self._read(2**16)):
            self._kept += more
            stale = max(0, min(offset - self._start, len(self._kept)) - _LOOK_BACK)
            del self._kept[:stale]
            self._start += stale
        at = offset - self._start
        return bytes(self._kept[at : at + size]) if at >= 0 else b""


Content = FileContent | PipeContent


class View:
    """A stretch of content.

    It stops at `end`, or where `marker` is first met past `marker_from`. `patches` are bytes that
    stand in for those at their offsets.
    """

    def __init__(
        self,
        content: Content,
        start: int,
        end: int | None,
        *,
        marker: re.Pattern[bytes] | None = None,
        marker_from: int = 0,
        patches: Mapping[int, bytes] | None = None,
    ) -> None:
        self.content, self.start, self.end, self.position = content, start, end, start
        self._marker, self._marker_from = marker, max(marker_from, start + 1)
        self._patches = patches or {}
        self._failure: BaseException | None = None

    def seekable(self) -> bool:
        return self.end is not None and self._marker is None

    def tell(self) -> int:
        return self.position - self.start

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = (self.start, self.position, self.end or 0)[whence] + offset
        if not self.start <= target < 2**62:
            return -1
        self.position = target
        return self.tell()

    def as_file(self) -> SimpleNamespace:
        """For PyAV, which swallows a Ctrl-C that lands in `read`: call `check` afterwards.

        A function could be interrupted before its `try`, but a generator wakes up inside it.
        """
        next(reader := self._reader())
        return SimpleNamespace(
            read=reader.send, seek=self.seek, tell=self.tell, seekable=self.seekable
        )

    def check(self) -> None:
        """Raise what went wrong while the view was read as a file."""
        if self._failure:
            raise self._failure

    def finish(self) -> int:
        """Where the view stops."""
        while not self.seekable() and self.take(2**18):
            pass
        return self.position if self.end is None else self.end

    def take(self, size: int) -> bytes:
        """Up to `size` more bytes: from a pipe, those that have arrived."""
        here = self.position
        if self.end is not None and (size := min(size, self.end - here)) <= 0:
            return b""
        if self._marker is None:
            data = self.content.read(here, size, 1)
        else:
            back = min(_MARKER_BYTES, here - self.start)
            data = self.content.read(here - back, back + size + _MARKER_BYTES, back + 1)
            found = self._marker.search(data, max(0, self._marker_from - here + back))
            if found and found.start() < back + size:
                self.end, size = here - back + found.start(), found.start() - back
            data = data[back : back + size]
        for offset, patch in self._patches.items():
            if -len(patch) < (at := offset - here) < len(data):
                patched = data[: max(at, 0)] + patch[max(-at, 0) :] + data[at + len(patch) :]
                data = patched[: len(data)]
        self.position += len(data)
        return data

    def _reader(self) -> Generator[bytes, int, None]:
        try:
            size = yield b""
            while True:
                size = yield self.take(size)
        except GeneratorExit:
            raise
        except BaseException as failure:
            self._failure = failure
        while True:
            yield b""


class Part(NamedTuple):
    """One of the files that some content is made of."""

    view: View
    demuxer: str | None = None  # if None, FFmpeg finds out
    pcm: Pcm | None = None  # if the view holds nothing but samples
    promised: range = range(0)  # the offsets that a header says the sound fills
