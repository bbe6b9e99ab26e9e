"""Where a file ends, whatever its header says.

Recordings get joined end to end, and a recorder that loses power or writes to a pipe leaves sizes
that are stale, zero or made up.
"""

import contextlib
import re
import struct
from dataclasses import dataclass, field

import av

from rotorear.audio.content import UNKNOWN, Content, View
from rotorear.audio.sources import RAW_ENCODINGS, Source
from rotorear.errors import UnusableAudioError

PADDING = 1024  # fewer stray bytes than this are no loss
# How files begin, by their demuxer.
_SIGNATURES = {
    "wav": rb"RIF[FX]....WAVE|RF64....WAVE|BW64....WAVE",
    "w64": rb"riff\x2e\x91\xcf\x11",
    "aiff": rb"FORM....AIF[FC]",
    "caf": rb"caff\0\x01\0\0",
    "au": rb"\.snd\0\0.{6}\0\0\0[\x01-\x1b]",
    "flac": rb"fLaC[\0\x80]\0\0\x22",
    "ogg": rb"OggS\0\x02",
    "matroska": rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "avi": rb"RIFF....AVI LIST",
    "mov": rb"\0\0\0.ftyp",
}
# These are too short to be searched for, but will do where a file is known to begin.
_SYNC_WORDS = {"mp3": rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", "aac": rb"\xff[\xf0\xf1\xf8\xf9]"}
_STARTS = {name: re.compile(start, re.S) for name, start in (_SIGNATURES | _SYNC_WORDS).items()}
_ANY_FILE = re.compile(b"|".join([*_SIGNATURES.values(), rb"wvpk...\0"]), re.S)
_ID3 = re.compile(rb"ID3[\x02-\x04]\0[\0\x10\x40\x80\xc0][\0-\x7f]{4}")
# A search is ten times as fast if each alternative begins with a byte that is rare in sound.
_SOUGHT = _ANY_FILE.pattern.replace(_SIGNATURES["mov"], rb"ftyp(?<=(\0\0\0.)ftyp)")
FILE_OR_TAG = re.compile(b"|".join([_SOUGHT, _ID3.pattern, b"APETAGEX"]), re.S)
_PAST_THE_SAMPLES = re.compile(
    rb"LIST....(?:INFO|adtl)|id3 ....ID3|ID3 ....ID3|iXML...\0<|axml...\0<|_PMX...\0<|list\x2f\x91|"
    rb"levl\x2f\x91|bext..\0\0|cue ..\0\0|smpl..\0\0|PEAK..\0\0|JUNK..\0\0|NAME\0\0\0|AUTH\0\0\0|"
    rb"ANNO\0\0\0|COMT\0\0\0|MARK\0\0\0|APPL\0\0\0|info\0\0\0|%b" % FILE_OR_TAG.pattern,
    re.S,
)
# Formats that are made of chunks: the offset of the first, the struct of a chunk's name and size,
# the alignment, and the bytes of that struct that the size includes.
Layout = tuple[int, str, int, int]
_LAYOUTS = {"wav": (12, "<4sI", 2, 0), "w64": (40, "<16sQ", 8, 24)}
_LAYOUTS |= {"aiff": (12, ">4sI", 2, 0), "caf": (8, ">4sQ", 1, 0)}


@dataclass
class Part:
    """One of the files that some content is made of, and how far it has been read."""

    view: View
    demuxer: str | None = None  # if None, FFmpeg finds out
    pcm: tuple[str, int, int] | None = None  # encoding, rate and channels, of a view of raw samples
    layout: Layout | None = None
    promised: range = range(0)  # the offsets that a header says the sound fills
    known_end: int = 0  # the offset up to which its own structure accounts for the bytes
    sound_end: int = 0  # the offset past the last sound
    packets_end: int = 0  # and past the last packet of any stream, such as the picture
    failing: bool = False  # no sound has followed the last error
    missing: float | None = None  # seconds short of the stated length, if there is one
    other_tracks: dict[int, int] = field(default_factory=dict)  # where each one's sound begins


def part_at(content: Content, start: int) -> Part:
    head = content.read(start, 16)
    demuxer = next((name for name, pattern in _STARTS.items() if pattern.match(head)), None)
    if demuxer in _LAYOUTS:
        return _chunked(content, start, demuxer, _LAYOUTS["aiff" if b"RIFX" in head else demuxer])
    if demuxer is None:
        return Part(View(content, start, content.size))
    if demuxer == "mov" and not content.piped:
        return _mp4(content, start)
    # A demuxer would run on into another file of its format, and decode it like the first.
    stop_at = FILE_OR_TAG if demuxer in ("au", "mp3", "aac") else _STARTS[demuxer]
    view = View(content, start, UNKNOWN, stop_at, start + 1)
    if demuxer == "ogg":  # each track opens with a first page of its own
        view.search_from = content.find(re.compile(rb"OggS\0[^\x02]"), start)
    if demuxer == "mp3" and not content.piped:  # FFmpeg trims the padding only if it can seek
        view = View(content, start, view.read_to_end())
    return Part(view, demuxer)


def skip_metadata(content: Content, position: int, layout: Layout | None = None) -> int:
    """The offset past the tags, and the chunks of this layout, that begin at `position`."""
    while (head := content.read(position, 16)) and not _ANY_FILE.match(head):
        if _ID3.match(head):
            size = sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
            position += size + (20 if head[5] & 0x10 else 10)
        elif head.startswith((b"TAG", b"APETAGEX")):
            position += 128 if head[:3] == b"TAG" else 32 + int.from_bytes(head[12:], "little")
        elif layout and re.match(rb"[\w ]{4}", head):
            position = sum(_chunk(content, position, layout)[1:])
        elif layout and re.match(rb"\0{1,7}\w{3}", head):
            position += 1
        else:
            break
    return position


def holds_audio(content: Content, position: int) -> bool:
    """Whether another file begins here, or more of a format that needs no header."""
    if not (head := content.read(position, 16)) or _ANY_FILE.match(head):
        return bool(head)
    with contextlib.suppress(av.FFmpegError), View(content, position).open() as container:
        # FFmpeg is unsure of a format at 25 and under. It also opens an MP4's index by itself.
        if container.probe_score > 25 and "mp4" not in container.format.name:
            return any(p.size and p.stream in container.streams.audio for p in container.demux())
    return False


def only_zeros(content: Content, position: int) -> bool:
    """Whether the rest is space that was set aside and never written."""
    return not content.read(content.find(re.compile(rb"[^\0]"), position), 1)


def _chunk(content: Content, position: int, layout: Layout) -> tuple[bytes, int, int]:
    """A chunk's name, and the offset and size of its body."""
    length = struct.calcsize(layout[1])
    name, size = struct.unpack(layout[1], content.read(position, length).ljust(length, b"\0"))
    return name[:4], position + length, max(0, size - layout[3])


def _chunked(content: Content, start: int, demuxer: str, layout: Layout) -> Part:
    """The size of the sound is believed only if no more than metadata and other files follow."""
    pcm, long_size, (first, header, align, _) = None, None, layout
    name, body, size = _chunk(content, start + first, layout)
    while any(name) and name not in (b"data", b"SSND"):
        if name == b"fmt ":
            pcm = _pcm(content.source, content.read(body, min(size, 26)), header[0])
        elif name == b"ds64":
            long_size = int.from_bytes(content.read(body + 8, 8), "little")
        name, body, size = _chunk(content, body + size + -size % align, layout)
    size = long_size if long_size is not None and size == 2**32 - 1 else size
    made_up = size >= UNKNOWN or (long_size is None and size >> 24 in (0x7F, 0x80, 0xFF))
    pcm = pcm if any(name) else None
    view = View(content, body if pcm else start, UNKNOWN, _PAST_THE_SAMPLES)
    view.search_from = body + size if body + size <= content.size < UNKNOWN else body
    end = UNKNOWN if content.piped else skip_metadata(content, body + size, layout)
    if end <= content.size < UNKNOWN and (
        content.size - end < PADDING or only_zeros(content, end) or holds_audio(content, end)
    ):
        view = View(content, view.start, body + size if pcm else end)
    if not pcm:  # FFmpeg is told sizes that it never reaches, and so stops where the view does
        largest = struct.pack(header[0] + header[-1], 2**32 - 16 if header[-1] == "I" else 2**60)
        view.patches = {body - len(largest): largest} if view.stop_at else {}
        if demuxer != "caf":  # the others state the whole file's size too
            view.patches[start + struct.calcsize(header[:-1])] = largest
    return Part(view, demuxer, pcm, layout, range(body, body if made_up else body + size))


def _pcm(source: Source, fmt: bytes, order: str) -> tuple[str, int, int] | None:
    """What a WAV's `fmt ` chunk describes, if it is plain PCM."""
    fields = struct.unpack(f"{order}HHIIHH8xH", fmt.ljust(26, b"\0"))
    tag, channels, rate, _, frame_bytes, bits, subtype = fields
    kind, width = {1: "s", 3: "f"}.get(subtype if tag == 0xFFFE else tag), -(-bits // 8)
    if kind == "s" and bits == 24 and frame_bytes == 4 * channels:
        cause = "has 24-bit samples in 4 bytes (S24_LE), and does not say which 3 bytes are sound"
        raise UnusableAudioError(source, f"{cause}: record as S24_3LE or S32_LE")
    ending = "le" if order == "<" else "be"
    encoding = "u8" if (kind, width) == ("s", 1) else f"{kind}{8 * width}{ending}"
    plain = encoding.replace("be", "le") in RAW_ENCODINGS and frame_bytes == width * channels
    return (encoding, rate, channels) if plain else None


def _mp4(content: Content, start: int) -> Part:
    """Up to the next file. Damage between fragments, where FFmpeg would stop, becomes padding."""
    view, position = View(content, start, content.size), start
    while box := content.read(position, 16):
        size = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if position > start and _ANY_FILE.match(box):
            view.end = position
            break
        if size < 8 or not re.match(rb"[\w ]{4}", box[4:]):
            fragment = content.find(re.compile(rb"moof\0\0\0\x10mfhd"), position + 12)
            if fragment >= content.size or (size := fragment - 4 - position) >= 2**32:
                break
            view.patches[position] = size.to_bytes(4) + b"free"
        position += size
    return Part(view, "mov", known_end=min(position, content.size))
