"""The bytes of a file or a pipe, and the views of them that FFmpeg opens."""

import contextlib
import os
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import BinaryIO

import av

from rotorear.audio.sources import Source, Stream

UNKNOWN = 2**62  # a size or an end that is not known yet
PIPE_BYTES = 2**26  # a pipe is given up after this many bytes in a row without sound
_READ_BYTES = 2**18
_OVERLAP = 16  # bytes in the longest pattern, which may straddle two reads
# FFmpeg is handed bytes, never a name. It may open nothing itself, and no playlist is on this list.
_OPTIONS = {
    "protocol_whitelist": "none",
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,ircam,loas,matroska,mov,"
    "mp3,mpeg,mpegts,mxf,nistsphere,nut,ogg,tta,voc,w64,wav,wv",
}


class Content:
    """Bytes by their offset. Those of a pipe are kept until they are released."""

    def __init__(self, file: BinaryIO, source: Source) -> None:
        self._file, self.source, self.piped = file, source, isinstance(source, Stream)
        self.size = UNKNOWN if self.piped else file.seek(0, os.SEEK_END)
        self.kept, self._kept_from = bytearray(), 0

    def read(self, offset: int, size: int, at_least: int = UNKNOWN) -> bytes:
        """Up to `size` bytes. A pipe waits for all of them, or only for `at_least` so many."""
        if not self.piped:
            size = min(size, self.size - offset)
            return self._file.read(size) if size > 0 and self._file.seek(offset) == offset else b""
        read = getattr(self._file, "read1", self._file.read)  # `read` waits for a full buffer
        needed = min((start := offset - self._kept_from) + min(size, at_least), PIPE_BYTES)
        while len(self.kept) < needed and (more := read(_READ_BYTES)):
            self.kept += more
        return bytes(self.kept[start : start + size]) if start >= 0 else b""

    def release(self, offset: int) -> None:
        """Sound has been decoded up to here, so that a pipe can forget what is well behind."""
        del self.kept[: (count := max(0, offset - _READ_BYTES - self._kept_from))]
        self._kept_from += count

    def find(self, pattern: re.Pattern[bytes], start: int) -> int:
        """The offset of the first match, or else of the end."""
        return View(self, start, stop_at=pattern).read_to_end()


@dataclass
class View:
    """A stretch of content that is read like a file."""

    content: Content
    start: int
    end: int = UNKNOWN
    stop_at: re.Pattern[bytes] | None = None  # it ends at the first match, or that match's group
    search_from: int = 0  # an earlier match does not count
    patches: dict[int, bytes] = field(default_factory=dict)  # replace the bytes at their offsets
    position: int = 0  # counted from `start`

    def read(self, size: int = _READ_BYTES) -> bytes:
        """Up to `size` more bytes: from a pipe, those that have arrived."""
        here, back = self.start + self.position, min(_OVERLAP, self.position)
        data = self.content.read(here - back, back + size + _OVERLAP, back + 1)
        if self.stop_at and (match := self.stop_at.search(data, self.search_from - here + back)):
            self.end = min(self.end, here - back + match.start(match.lastindex or 0))
        data = data[back : back + max(0, min(size, self.end - here))]
        for offset, patch in self.patches.items():
            if -len(patch) < (at := offset - here) < len(data):
                patched = data[: max(at, 0)] + patch[max(-at, 0) :] + data[at + len(patch) :]
                data = patched[: len(data)]
        self.position += len(data)
        return data

    def read_to_end(self) -> int:
        while not self.seekable() and self.read():
            pass
        return self.end if self.end < UNKNOWN else self.start + self.position

    def seekable(self) -> bool:
        return self.end < UNKNOWN and not self.stop_at

    def seek(self, offset: int, whence: int) -> int:
        if (target := (0, self.position, self.end - self.start)[whence] + offset) >= 0:
            self.position = target
        return max(target, -1)

    @contextlib.contextmanager
    def open(self, demuxer: str | None = None) -> Iterator[av.container.InputContainer]:
        options, failures = dict(_OPTIONS), list[BaseException]()
        if self.content.piped:  # or a live stream would be heard five seconds late
            options["analyzeduration"] = str(av.time_base // 2)
        if demuxer == "aac":  # its packets are whole already, and the parser loses their offsets
            options["fflags"] = "+noparse"

        # PyAV swallows a Ctrl-C that lands in `read`, so it is caught there and raised later. A
        # function could be interrupted before its `try`, but a generator resumes inside it.
        def reader() -> Generator[bytes, int]:
            try:
                size = yield b""
                while True:
                    size = yield self.read(size)
            except (Exception, KeyboardInterrupt) as failure:
                failures.append(failure)
            while True:
                yield b""

        next(reads := reader())
        file = SimpleNamespace(read=reads.send, seek=self.seek, seekable=self.seekable)
        file.tell = lambda: self.position
        try:
            with av.open(file, "r", demuxer, None, options, _READ_BYTES) as container:
                yield container
        finally:
            if failures:
                raise failures[0]
