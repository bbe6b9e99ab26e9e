"""Splitting content into the files that it is made of.

Recordings get joined end to end, and FFmpeg would stop after the first, or decode the others with
the first one's rate and codec.
"""

import re
from collections.abc import Iterator

from rotorear.audio.chunks import SLACK, chunked_part, layout_of, skip_metadata
from rotorear.audio.content import Content, FileContent, Part, View

_ID3 = re.compile(rb"ID3[\x02-\x04]\0[\0\x10\x40\x80\xc0][\0-\x7f]{4}")
_MP3 = re.compile(rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]")
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", re.DOTALL)
_ADTS = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")
_FRAGMENT = re.compile(rb"moof\0\0\0\x10mfhd")
# How files begin, by their demuxer.
_SIGNATURES = {
    "flac": re.compile(rb"fLaC[\0\x80]\0\0\x22"),
    "ogg": re.compile(rb"OggS\0\x02"),
    "matroska": re.compile(rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81", re.DOTALL),
    "au": re.compile(rb"\.snd\0\0.{6}\0\0\0[\x01-\x1b]", re.DOTALL),
    "asf": re.compile(rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),
}
_OGG_PAGE_BYTES = 2**16  # at most


def split(content: Content) -> Iterator[Part]:
    """The parts of some content. Each is to be read before the next is asked for."""
    if isinstance(content, FileContent):
        content.size = _before_tags(content)
    start = 0
    while len(head := content.read(start, 16)) == 16 or (head and not start):
        if _ID3.match(head):
            size = sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
            start += size + (20 if head[5] & 0x10 else 10)
        elif layout := layout_of(head):
            yield (part := chunked_part(content, layout, start))
            start = skip_metadata(content, layout, part.view.finish(), start)
            if not _more_follows(content, start):
                return
        else:
            yield (part := _part_at(content, start, head))
            start = part.view.finish()


def is_unfinished_ogg(view: View) -> bool:
    """Whether an Ogg file that has been read lacks its last page."""
    first = max(view.start, view.position - _OGG_PAGE_BYTES)
    tail = view.content.read(first, view.position - first)
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    return len(page) < _page_bytes(page) or not page[5] & 4


def _part_at(content: Content, start: int, head: bytes) -> Part:
    size = content.size
    for demuxer, signature in _SIGNATURES.items():
        if signature.match(head):
            own = start
            # Each track of an Ogg video opens with a first page of its own.
            while demuxer == "ogg" and signature.match(page := content.read(own, 282)):
                own += _page_bytes(page)
            return Part(View(content, start, size, marker=signature, marker_from=own), demuxer)
    if _MP3.match(head):
        view = View(content, start, size, marker=_ID3)
        # The encoder's padding is trimmed only from a file whose size is known.
        view = View(content, start, view.finish()) if size else view
        xing = _XING.search(content.read(start, 56))
        return Part(
            view, "mp3", promised=range(start, start + int.from_bytes(xing[1] if xing else b""))
        )
    if _ADTS.match(head):
        return Part(View(content, start, size), "aac")
    if head[4:8] == b"ftyp":
        return Part(_mp4(content, start, size) if size else View(content, start, None), "mov")
    riff_bytes = int.from_bytes(head[4:8], "little") if head[8:12] == b"AVI " else 0
    return Part(View(content, start, size), promised=range(start, start + riff_bytes % (2**32 - 1)))


def _page_bytes(page: bytes) -> int:
    segments = sum(page[26:27])
    return 27 + segments + sum(page[27 : 27 + segments])


def _mp4(content: Content, start: int, end: int) -> View:
    """Up to the next file. Damage between fragments, where FFmpeg would stop, becomes padding."""
    position, patches = start, dict[int, bytes]()
    while len(box := content.read(position, 16)) == 16:
        if box[4:8] == b"ftyp" and position > start:
            return View(content, start, position, patches=patches)
        size = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if size < 8 or position + size > end or not box[4:8].replace(b" ", b"").isalnum():
            fragment = View(content, position + 12, end, marker=_FRAGMENT).finish()
            if fragment == end or (size := fragment - 4 - position) >= 2**32:
                break
            patches[position] = size.to_bytes(4) + b"free"
        position += size
    return View(content, start, end, patches=patches)


def _more_follows(content: Content, start: int) -> bool:
    rest = content.read(start, SLACK)
    return len(rest) == SLACK and any(rest)


def _before_tags(content: FileContent) -> int:
    """The size of a file less the ID3v1 and APE tags at its end, which would pass for damage."""
    size = content.size
    tag = content.read(max(0, size - 128), 128)
    if len(tag) == 128 and tag.startswith(b"TAG") and not layout_of(content.read(0, 16)):
        size -= 128
        tag = content.read(max(0, size - 32), 32)
    if (footer := tag[-32:]).startswith(b"APETAGEX") and len(footer) == 32:
        size -= int.from_bytes(footer[12:16], "little") + (32 if footer[23] & 0x80 else 0)
    return max(size, 0)
