"""A container's default audio track, decoded by FFmpeg past any bad packets."""

import contextlib
from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard, Disposition

from rotorear.audio.damage import Damage
from rotorear.audio.parts import Part
from rotorear.audio.sources import MAX_HOURS, Block, to_float
from rotorear.errors import UnusableAudioError

CHECK_CRC = {"err_detect": "crccheck+explode"}
_UNTIMED = {"mp3", "aac", "ac3", "eac3", "loas"}  # formats without time stamps
_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_JITTER = 0.1  # seconds by which the time stamps of an intact file may be off
_HEADER_BYTES = 2**15  # may come before the first packet
_GOOD_PACKETS = 4  # in a row, before a lossy codec is trusted again: it decodes some garbage too
_MOST_ERRORS = 10_000  # from the demuxer


class Track:
    """Iterates over blocks. Gaps are noted in `damage`, and how far it got in `part`."""

    def __init__(self, container: InputContainer, part: Part, damage: Damage) -> None:
        self._container, self._part, self._damage = container, part, damage
        if not (tracks := [s for s in container.streams.audio if s.codec_context]):
            cause = "has an unknown codec" if container.streams.audio else "has no audio track"
            raise UnusableAudioError(part.view.content.source, cause)
        tracks.sort(key=lambda s: (not s.codec_context.rate, ~s.disposition & Disposition.default))
        self._stream, self._codec = tracks[0], tracks[0].codec_context
        self._codec.options = dict(CHECK_CRC) if self._codec.codec.lossless else {}
        self._format, self._alone = container.format.name, len(container.streams) == 1
        stated = (container.duration or 0) / av.time_base  # FFmpeg may guess it, or a pipe fake it
        exact = container.duration_estimation_method == "stream" and 0 < stated < MAX_HOURS * 3600
        self._stated = stated if exact else 0
        self._first_time: float | None = None  # the time stamp of its first packet
        self._others_time = 0.0  # the latest one of the other streams, such as the picture

    def __iter__(self) -> Iterator[Block]:
        part, damage, next_time = self._part, self._damage, None
        untimed = self._format in _UNTIMED or (self._format == "wav" and "mp3" in self._codec.name)
        sound_bytes, sound_seconds, gap_seconds = 0, 0.0, 0.0
        for size, time, blocks in self._good_packets():
            seconds = sum(len(samples) / rate for samples, rate in blocks)
            sound_bytes, sound_seconds = sound_bytes + size, sound_seconds + seconds
            next_time = self._first_time if next_time is None and part.failing else next_time
            # A gap shows as a jump in the time stamps or, where they cannot show it, in the bytes.
            gap = 0 if time is None or next_time is None else time - next_time
            bad_start = not part.sound_end and (part.failing or time is None or time > _JITTER)
            if untimed or (bad_start and self._alone and not self._stated):
                expected = part.sound_end or part.view.start + _HEADER_BYTES
                gap = (part.packets_end - size - expected) * sound_seconds / max(sound_bytes, 1)
            elif self._format in ("mpegts", "mpeg") and not -1 < gap < 3600:
                break  # the clock starts afresh: the rest is another recording
            if gap > (1e-3 if part.failing or self._format == "flac" else _JITTER):
                damage.gaps.append((damage.decoded, gap))
                gap_seconds += gap
            # A parser may glue what follows a file to its last packet, which is then far too large.
            if size > 2048 + sum(samples.nbytes for samples, _ in blocks):
                part.packets_end -= size - 1
            part.sound_end, part.failing = part.packets_end, False
            part.view.content.release(part.sound_end)
            next_time = (next_time or 0 if time is None else time) + seconds
            yield from blocks
        if self._stated:
            missing = self._missing(sound_seconds + gap_seconds)
            part.missing = missing if missing > (1e-3 if self._format == "flac" else 0.2) else 0

    def _missing(self, seconds: float) -> float:
        if self._stream.duration and (self._alone or self._part.demuxer == "mov"):
            return self._stream.duration * float(self._stream.time_base or 0) - seconds
        # Only the whole file states a length, and its picture may outlast its sound.
        reached = max(self._first_time or 0, 0) + seconds
        return self._stated - max(reached, 0 if self._part.failing else self._others_time)

    def _good_packets(self) -> Iterator[tuple[int, float | None, list[Block]]]:
        """The size, time stamp and sound of each packet that decodes."""
        part, good = self._part, _GOOD_PACKETS
        for packet in _packets(self._container, part):
            tick = float(packet.time_base or 0)
            time = (packet.pts or packet.dts or 0) * tick
            if packet.stream is not self._stream:
                self._others_time = max(self._others_time, time + (packet.duration or 0) * tick)
                if packet.stream_index not in part.other_tracks and _holds_sound(packet):
                    part.other_tracks[packet.stream_index] = part.packets_end
                continue
            if self._first_time is None:
                self._first_time, late = time, time - (self._container.start_time or 0) / 1e6
                self._damage.late_start = late if _JITTER < late < 3600 and not self._alone else 0
            try:
                frames = [frame for frame in self._stream.decode(packet) if frame.samples]
            except av.FFmpegError:
                frames, good, part.failing = [], 0, True
            if frames and ((good := good + 1) >= _GOOD_PACKETS or self._codec.codec.lossless):
                size = len(bytes(packet).lstrip(b"\0")) if packet.size else 0  # less a zeroed hole
                yield size, frames[0].time, list(map(block_of, frames))


def block_of(frame: av.AudioFrame) -> Block:
    dtype = _DTYPES[frame.format.name.removesuffix("p")]
    planes: Any = frame.planes  # they are buffers, though their stubs do not say so
    count = frame.samples * frame.layout.nb_channels // len(planes)
    samples = [np.frombuffer(plane, dtype, count).reshape(frame.samples, -1) for plane in planes]
    return to_float(np.hstack(samples) if len(planes) > 1 else samples[0]), frame.rate


def _packets(container: InputContainer, part: Part) -> Iterator[av.Packet[Any]]:
    for picture in container.streams.video if part.demuxer == "mov" else ():
        picture.discard = Discard.all  # the index lets FFmpeg skip it unread
    position = None
    for _ in range(_MOST_ERRORS):  # asked again, a demuxer seeks the next sync word
        with contextlib.suppress(av.FFmpegError):
            for packet in container.demux():
                if packet.pos is not None and packet.pos != position:  # an Ogg page holds many
                    part.packets_end = part.view.start + (position := packet.pos)
                part.packets_end += packet.size
                yield packet
            return
        part.failing = True


def _holds_sound(packet: av.Packet[Any]) -> bool:
    """Recorders fill their spare tracks with digital silence, which is no loss."""
    if not packet.size or not isinstance(stream := packet.stream, av.AudioStream):
        return False
    with contextlib.suppress(av.FFmpegError):
        return not stream.codec_context or any(block_of(f)[0].any() for f in stream.decode(packet))
    return True
