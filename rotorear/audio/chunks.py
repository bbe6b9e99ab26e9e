"""Where the sound of a WAV, RF64, W64, AIFF or CAF file really ends.

A recorder that loses power, or writes to a pipe, leaves sizes that are stale, zero or made up. So a
size is believed only if what follows it is the end of the file, other chunks or another file.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from rotorear.audio.content import Content, Part, View
from rotorear.audio.sources import Pcm

SLACK = 1024  # fewer stray bytes than this are padding
_TAIL = 2**20  # the metadata after sound of unknown length is sought in this much
_MOST_CHUNKS = 10_000
_METADATA = re.compile(
    rb"LIST....(?:INFO|adtl)|(?:id3|ID3) ....ID3|(?:iXML|axml|_PMX)...\0<|(?:list|levl)\x2f\x91"
    rb"|(?:bext|cue |smpl|PEAK|JUNK)..\0\0|(?:NAME|AUTH|ANNO|COMT|MARK|APPL|info)\0\0\0",
    re.DOTALL,
)
_NEXT_FILE = re.compile(rb"RIFF....WAVE", re.DOTALL)
_PAST_THE_SOUND = re.compile(_METADATA.pattern + b"|" + _NEXT_FILE.pattern, re.DOTALL)
_ENCODINGS = {(1, 1): "u8", (1, 2): "s16le", (1, 3): "s24le", (1, 4): "s32le"}
_ENCODINGS |= {(3, 4): "f32le", (3, 8): "f64le"}  # by WAV's format tag and a sample's bytes
_EXTENSIBLE = 0xFFFE


class Layout(NamedTuple):
    demuxer: str
    signature: re.Pattern[bytes]
    first: int  # the offset of the first chunk
    name_bytes: int
    size: struct.Struct
    align: int
    sound: bytes = b"data"
    counted: int = 0  # the bytes of a chunk's own header that its size includes


def _signature(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(pattern, re.DOTALL)


_LAYOUTS = (
    Layout("wav", _signature(rb"(?:RIFF|RF64|BW64)....WAVE"), 12, 4, struct.Struct("<I"), 2),
    Layout("wav", _signature(rb"RIFX....WAVE"), 12, 4, struct.Struct(">I"), 2),
    Layout("w64", _signature(rb"riff\x2e\x91\xcf\x11"), 40, 16, struct.Struct("<Q"), 8, counted=24),
    Layout("aiff", _signature(rb"FORM....AIF[FC]"), 12, 4, struct.Struct(">I"), 2, b"SSND"),
    Layout("caf", _signature(rb"caff\0\x01\0\0"), 8, 4, struct.Struct(">Q"), 1),
)


def layout_of(head: bytes) -> Layout | None:
    return next((layout for layout in _LAYOUTS if layout.signature.match(head)), None)


def chunked_part(content: Content, layout: Layout, origin: int) -> Part:
    """The file that begins at `origin`, with its sizes put right."""
    pcm = long_size = None
    for name, start, size in _chunks(content, layout, origin + layout.first):
        if name == b"fmt " and layout.size.format[0] == "<":
            pcm = _pcm(content.read(start, min(size, 26)))
        elif name == b"ds64":
            long_size = int.from_bytes(content.read(start + 8, 8), "little")
        elif name == layout.sound:
            break
    else:
        return Part(View(content, origin, content.size), layout.demuxer)
    size = size if long_size is None or size < 2**32 - 1 else long_size
    placeholder = long_size is None and size >> 24 in (0x7F, 0x80, 0xFF)
    promised = range(start, start if placeholder or size >> 62 else start + size)
    end, outer = None, layout.demuxer != "caf"  # the others state the whole file's size too
    if content.size is not None:
        if after := _end_of_file(content, layout, start + size, origin):
            if pcm:
                return Part(View(content, start, start + size), layout.demuxer, pcm)
            patches = _true_size(layout, origin + layout.name_bytes, after) if outer else {}
            return Part(View(content, origin, after, patches=patches), layout.demuxer)
        end = _end_of_sound(content, content.size, promised)
    if pcm:
        view = View(content, start, end, marker=_NEXT_FILE if end else _PAST_THE_SOUND)
    else:
        patches = _true_size(layout, start - layout.size.size, end)
        patches |= _true_size(layout, origin + layout.name_bytes, end) if outer else {}
        view = View(content, origin, end, patches=patches)
    return Part(view, layout.demuxer, pcm, promised)


def skip_metadata(content: Content, layout: Layout, position: int, origin: int) -> int:
    """The offset past the chunks, if any, that follow sound which ends at `position`."""
    if not content.read(position, 1).strip(b"\0"):  # some writers leave the padding out
        position += -(position - origin) % layout.align
    for _, start, size in _chunks(content, layout, position):
        position = start + size + -size % layout.align
    return position


def _chunks(content: Content, layout: Layout, position: int) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, and the offset and size of its body, for as long as they are chunks."""
    length = layout.name_bytes + layout.size.size
    for _ in range(_MOST_CHUNKS):
        header = content.read(position, max(length, 12))
        if len(header) < length or not re.match(rb"[ -~]{4}", header) or layout_of(header):
            return
        size = max(0, layout.size.unpack_from(header, layout.name_bytes)[0] - layout.counted)
        yield header[:4], position + length, size
        position += length + size + -size % layout.align


def _end_of_file(content: Content, layout: Layout, end: int, origin: int) -> int | None:
    """Where a file ends, unless its sound cannot be ending at `end`."""
    assert content.size is not None
    if content.size - end < SLACK:
        return content.size if end <= content.size else None
    after = skip_metadata(content, layout, end, origin)
    following = content.read(after, 12)
    known = _METADATA.search(content.read(end, 13))
    if known or 0 <= content.size - after < SLACK or layout_of(following):
        return min(after, content.size)
    return after if following.startswith((b"ID3\3\0", b"ID3\4\0")) else None


def _end_of_sound(content: Content, size: int, promised: range) -> int:
    """Where sound of unknown length ends: before metadata, or space that was never written."""
    stated_end = promised.stop if promised.stop <= size else promised.start
    tail = max(stated_end, size - _TAIL)
    rest = content.read(tail, _TAIL)
    if not _NEXT_FILE.search(rest) and (found := _METADATA.search(rest)):
        return tail + found.start()
    end = size
    while end - SLACK >= stated_end and not content.read(end - SLACK, SLACK).strip(b"\0"):
        end -= SLACK
    if end < size:
        end = max(
            stated_end,
            (last := max(0, end - SLACK)) + len(content.read(last, end - last).rstrip(b"\0")),
        )
    return end


def _true_size(layout: Layout, offset: int, end: int | None) -> dict[int, bytes]:
    """The size field at `offset`, as it would be if its chunk stopped at `end`."""
    most = 2 ** (7 * layout.size.size + 4) - 16
    size = most if end is None else end - offset - layout.size.size + layout.counted
    return {offset: layout.size.pack(min(size, most))}


def _pcm(fmt: bytes) -> Pcm | None:
    """What a `fmt ` chunk describes, if it is plain PCM."""
    tag, channels, rate, _, align, bits, subtype = struct.unpack("<HHIIHH8xH", fmt.ljust(26, b"\0"))
    width = -(-bits // 8)
    encoding = _ENCODINGS.get((subtype if tag == _EXTENSIBLE else tag, width))
    return Pcm(encoding, rate, channels) if encoding and align == width * channels else None
