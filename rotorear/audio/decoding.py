"""Decoding to the end of the content, and accounting for what gave no sound.

FFmpeg reads for as long as it can, and then the rest is opened anew, as a file of its own. Tracks,
stated seconds and bytes that still gave no sound are noted as damage.
"""

import contextlib
import io
import itertools
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from rotorear.audio import parts, sources
from rotorear.audio.content import PIPE_BYTES, Content, View
from rotorear.audio.damage import Damage
from rotorear.audio.parts import PADDING, Part
from rotorear.audio.sources import RAW_ENCODINGS, Block, Encoded, Stream, check_length, check_limits
from rotorear.audio.track import CHECK_CRC, Track, block_of
from rotorear.errors import UnusableAudioError

_SMALL_FILE = 2**22  # bytes, which are soon decoded however long they last
_CLIP_BYTES, _CLIP_SAMPLES = 2**19, 2**23  # the most of a FLAC that is decoded in one call
# A tiny FLAC frame. The decoder stops at junk without a word, and then does not reach this.
_END_FRAME = bytes.fromhex("fff86000000fc710003fffc0a841")
_INDEX_SHARE = 0.1  # of a file, may follow all of its stated sound: an index, or a camera's data
_TRACKS = (
    "has more than one audio track, and only one was heard: take each out with "
    "`ffmpeg -i FILE -map 0:a:N track.wav`, where N counts from 0, and use those"
)


def decode(source: Path | Encoded | Stream, damage: Damage, *, from_zero: bool) -> Iterator[Block]:
    """With `from_zero`, silence stands in for what a video shows before its sound starts."""
    try:
        with _open(source) as file:
            for samples, rate in _decode_parts(Content(file, source), damage):
                check_limits(source, rate, samples.shape[1], damage.decoded * rate + len(samples))
                if from_zero and damage.late_start and not damage.decoded:
                    shape = round(damage.late_start * rate), samples.shape[1]
                    yield np.broadcast_to(np.float32(0), shape), rate
                damage.decoded += len(samples) / rate
                yield samples, rate
    except FileNotFoundError as error:
        raise UnusableAudioError(source, "does not exist") from error
    except OSError as error:
        raise UnusableAudioError(source, f"cannot be read ({error.strerror or error})") from error


def _open(source: Path | Encoded | Stream) -> contextlib.AbstractContextManager[BinaryIO]:
    if isinstance(source, Stream):
        return contextlib.nullcontext(source.file)
    if isinstance(source, Encoded):
        return io.BytesIO(source.content)
    if "\0" in str(source):
        raise FileNotFoundError
    status = os.stat(source)
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):  # `open` could hang
        raise UnusableAudioError(source, "is a pipe or a device, not a file")
    if status.st_size > _CLIP_BYTES:
        return open(source, "rb")
    with open(source, "rb", buffering=0) as file:  # one read: each system call releases the GIL
        return io.BytesIO(file.read())


def _decode_parts(content: Content, damage: Damage) -> Iterator[Block]:
    source, start = content.source, 0
    if isinstance(source, Stream) and source.rate is not None:
        if source.encoding not in RAW_ENCODINGS:
            known = ", ".join(RAW_ENCODINGS)
            raise UnusableAudioError(source, f"is {source.encoding}, which is none of {known}")
        yield from _decode_pcm(View(content, 0), source.encoding, source.rate, source.channels)
        return
    while content.read(start := parts.skip_metadata(content, start), 1):
        part, before = Part(View(content, start, content.size)), damage.decoded
        try:
            yield from _decode_part(part := parts.part_at(content, start), damage)
            if damage.decoded == before and not part.layout:
                raise UnusableAudioError(source, "cannot be decoded (no packet of it is valid)")
            start = _account_for(part, start, damage.decoded - before, damage)
        except (av.FFmpegError, UnusableAudioError) as error:
            cause = error.reason if isinstance(error, UnusableAudioError) else _explain(part)
            if not damage.decoded:
                raise UnusableAudioError(source, cause) from error
            damage.unread = f"goes on after {damage.decoded:.1f} s with a part that {cause}"
            start = part.view.read_to_end()
    if len(content.kept) >= PIPE_BYTES:
        damage.unread = f"was given up after {PIPE_BYTES >> 20} MB without sound"


def _decode_part(part: Part, damage: Damage) -> Iterator[Block]:
    view, content, before = part.view, part.view.content, damage.decoded
    if part.demuxer == "flac" and (clip := _decode_flac_clip(content, view.start)):
        part.sound_end = content.size
        yield clip
    elif part.pcm:
        yield from _decode_pcm(view, *part.pcm)
    else:
        with view.open(part.demuxer) as container:
            hours = (container.duration or 0) / av.time_base / 3600
            if not content.piped and (content.size > _SMALL_FILE or hours > sources.MAX_HOURS):
                _refuse_if_too_long(View(content, view.start, content.size), part.demuxer)
            yield from Track(container, part, damage)
        if part.demuxer == "ogg":  # it states no length, but flags its last page
            tail = content.read(max(view.start, part.sound_end - 2**16), 2**17)
            part.failing |= not re.search(rb"OggS\0[\x04-\x07]", tail)
    if part.layout:  # its header states bytes
        part.sound_end = part.sound_end if part.failing else view.read_to_end()
        seconds = damage.decoded - before
        stated, present = len(part.promised), part.sound_end - part.promised.start
        part.missing = max(0, stated / present - 1) * seconds if present > 0 else 0


def _account_for(part: Part, start: int, seconds: float, damage: Damage) -> int:
    """Note in `damage` whatever of a part gave no sound. Returns the offset at which to go on."""
    content = part.view.content
    if part.sound_end == content.size and not (part.missing or part.other_tracks):
        return content.size
    end = max(start + 1, part.sound_end, 0 if part.failing else part.known_end)
    end = parts.skip_metadata(content, end, part.layout)
    goes_on = parts.holds_audio(content, end)
    # A track that begins only after this one's last sound is read with the rest, if that opens.
    if any(offset <= end or not goes_on for offset in part.other_tracks.values()):
        damage.unread = _TRACKS
    if not goes_on and not part.failing:
        end = max(end, part.packets_end)
    following = end if goes_on else content.find(parts.FILE_OR_TAG, end)
    unheard, share = following - end, (following - end) / (end - start)
    if part.missing == 0:  # all that it states was heard, so that only a large rest is a loss
        lost = unheard > PADDING and share > _INDEX_SHARE and not parts.only_zeros(content, end)
    elif part.failing:
        lost = unheard > (PADDING if content.read(following, 1) else 0)
    else:
        lost = unheard > 4 * PADDING and share * seconds > 0.5
    if lost or part.missing:
        damage.missing = (damage.missing or 0) + max(part.missing or 0, share * seconds)
    return following


def _decode_pcm(view: View, encoding: str, rate: int, channels: int) -> Iterator[Block]:
    """Samples go straight to the codec: with a demuxer, a clip takes six times as long."""
    frame_bytes, data = RAW_ENCODINGS[encoding.replace("be", "le")] * channels, b""
    size = view.end - view.start if view.seekable() else 0
    check_limits(view.content.source, rate, channels, size / max(1, frame_bytes))
    codec = av.CodecContext.create(f"pcm_{encoding}", "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.layout = rate, "mono"
    while more := view.read():
        view.content.release(view.start + view.position)
        data += more
        if whole := len(data) - len(data) % frame_bytes:
            [frame], data = codec.decode(av.Packet(data[:whole])), data[whole:]
            yield block_of(frame)[0].reshape(-1, channels), rate


def _decode_flac_clip(content: Content, start: int) -> Block | None:
    """A short, intact FLAC as one packet: a third of the time, and nearly all without the GIL."""
    file = content.read(start, _CLIP_BYTES) if content.size - start <= _CLIP_BYTES else b""
    info, first, last = file[8:42], 4, False
    while not last and first < len(file):  # past the metadata blocks
        last, first = file[first] > 127, first + 4 + int.from_bytes(file[first + 1 : first + 4])
    # Every frame begins with 0xFF, which bounds the memory that they can take.
    most = np.count_nonzero(np.frombuffer(file, np.uint8) == 0xFF) * int.from_bytes(info[2:4])
    if first >= len(file) or most > _CLIP_SAMPLES:
        return None
    codec, fifo = av.CodecContext.create("flac", "r"), av.AudioFifo()
    codec.extradata, codec.options, codec.thread_count = info, dict(CHECK_CRC), 1
    with contextlib.suppress(av.FFmpegError, ValueError):
        *frames, _ = codec.decode(av.Packet(file[first:] + _END_FRAME))
        for frame in frames:
            fifo.write(frame)
        if fifo.samples == int.from_bytes(info[13:18]) % 2**36 and (whole := fifo.read()):
            return block_of(whole)
    return None


def _refuse_if_too_long(view: View, demuxer: str | None) -> None:
    """Spare decoding a day of sound: seek past the limit, and see whether any is there."""
    with contextlib.suppress(av.FFmpegError), view.open(demuxer) as container:
        first, limit = container.start_time or 0, sources.MAX_HOURS * 3600 * av.time_base
        if (container.duration or 0) > limit:
            container.seek(first + int(limit))
            for packet in itertools.islice(container.demux(), 1000):
                time = float((packet.pts or 0) * packet.time_base) - first / av.time_base
                check_length(view.content.source, time)


def _explain(part: Part) -> str:
    if part.demuxer in ("mov", "caf") and part.view.content.piped:
        return "cannot be decoded (its index comes after its sound, so it cannot be piped)"
    if part.demuxer == "mov":
        return "cannot be decoded (its index is missing or damaged, as when a recording breaks off)"
    return "cannot be decoded (it is in no known audio format, or its header is damaged)"
