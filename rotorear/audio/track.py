"""The audio track of a container, decoded past its bad packets."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard, Disposition

from rotorear.audio import flac
from rotorear.audio.content import View
from rotorear.audio.sources import Samples, to_float

READ_BYTES = 2**18
# FFmpeg is handed bytes, never a name. It may open nothing itself, and no playlist is on this list.
_CLOSED = {
    "protocol_whitelist": "none",
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,ircam,loas,matroska,mov,"
    "mp3,mpeg,mpegts,mxf,nistsphere,nut,ogg,tta,voc,w64,wav,wv",
}
_COMPLETE_HEADERS = {"flac", "wav", "w64", "aiff", "caf", "au"}  # nothing needs probing
_UNTIMED = {"mp3", "aac", "ac3", "eac3", "loas"}
_STATE_LENGTH = {"flac", "mov", "matroska", "au", "asf", "avi", "wv", "ape"}  # the others guess it
_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_PROOF_FRAMES, _PROOF_SAMPLES = 4, 4096  # garbage passes for a lossy frame or two, of any rate
_MOST_ERRORS = 10_000  # in a row, from a demuxer


class NoTrackError(Exception):
    """Its message follows the name of the file."""


class Frame(NamedTuple):
    samples: Samples
    rate: int
    start: float | None  # this and the extent are in seconds, unless the track counts bytes
    extent: float
    after_failure: bool


class Track:
    def __init__(self, container: InputContainer, view: View) -> None:
        self._container, self._view = container, view
        self.tags: dict[str, str] = container.metadata
        if not (streams := [s for s in container.streams.audio if s.codec_context]):
            unknown = "cannot be decoded (its audio codec is unknown)"
            raise NoTrackError(unknown if container.streams.audio else "has no audio track")
        self.stream = max(streams, key=lambda s: bool(s.disposition & Disposition.default))
        self.kind = container.format.name.split(",")[0]
        self.counts_bytes = self.kind in _UNTIMED  # it has no time stamps
        self.states_length = self.kind in _STATE_LENGTH
        self._tick = float(self.stream.time_base or 0)
        self._own_length = (self.stream.duration or 0) * self._tick
        self.stated = self._own_length or (container.duration or 0) / av.time_base
        self.reach = 0.0  # the seconds read of any track, if only the whole file states a length
        self.failed = False
        self.broke_off = False  # no good frame has followed the last failure
        self._flac_block = 0

    def frames(self) -> Iterator[Frame]:
        codec = self.stream.codec_context
        lossless = codec.codec.lossless
        if lossless:
            codec.options = dict(flac.CHECKED)
        form, proven, held = (0, 0), False, list[Frame]()
        for packet in self._packets():
            try:
                decoded = codec.decode(packet)
            except av.FFmpegError:
                self.failed = self.broke_off = True
                proven, held = False, []
                continue
            for number, raw in enumerate(decoded):
                if not raw.samples or not raw.sample_rate:
                    continue
                frame = self._frame(raw, packet, number)
                if form != (frame.rate, frame.samples.shape[1]):
                    form, proven, held = (frame.rate, frame.samples.shape[1]), False, []
                held.append(frame)
                if proven or lossless or len(held) >= _PROOF_FRAMES or raw.samples > _PROOF_SAMPLES:
                    yield from held
                    proven, held, self.broke_off = True, [], False
        if not self.failed:
            yield from held

    def times_from(self, seconds: float) -> Iterator[float]:
        """When the packets begin, from the last one before `seconds`."""
        first = self.stream.start_time or 0
        self._container.seek(first + int(seconds / self._tick), stream=self.stream)
        return (((p.pts or first) - first) * self._tick for p in self._container.demux(self.stream))

    def _frame(self, frame: av.AudioFrame, packet: "av.Packet[Any]", number: int) -> Frame:
        """The frame that is `number` in its packet."""
        samples, rate, start = samples_of(frame), frame.sample_rate, frame.time
        if self.counts_bytes:
            size = len(bytes(packet).lstrip(b"\0")) if packet.size else 1
            offset = None if packet.pos is None else packet.pos + packet.size - size
            return Frame(samples, rate, offset, size, self.broke_off)
        if self.kind == "flac":  # its demuxer only counts the frames that it finds
            self._flac_block = max(self._flac_block, len(samples))
            first = flac.first_sample(memoryview(packet), self._flac_block)
            start = (first + number * self._flac_block) / rate
        elif self.kind == "mov" and start is not None:  # FFmpeg leaves the encoder's padding in
            left = self._own_length + (self.stream.start_time or 0) * self._tick - start
            samples = samples[: round(left * rate)] if left * rate >= 1 else samples
        return Frame(samples, rate, start, frame.samples / rate, self.broke_off)

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        for other in self._container.streams if self._own_length else ():
            if other is not self.stream:
                other.discard = Discard.all
        errors = 0
        while errors < _MOST_ERRORS:
            try:
                for packet in self._container.demux():
                    errors = 0
                    if packet.stream is self.stream:
                        yield packet
                    if not self._own_length and packet.pts is not None:
                        end = (packet.pts + (packet.duration or 0)) * (packet.time_base or 0)
                        self.reach = max(self.reach, float(end))
                return
            except av.FFmpegError:  # asked again, a demuxer seeks the next sync word
                self._view.check()
                self.failed = self.broke_off = True
                errors += 1


@contextlib.contextmanager
def open_track(view: View, demuxer: str | None) -> Iterator[Track]:
    options = dict(_CLOSED)
    if demuxer in _COMPLETE_HEADERS:
        options["probesize"] = "32"
    elif view.end is None:  # or a live stream would be heard five seconds late
        options["analyzeduration"] = str(av.time_base // 2)
    if demuxer == "aac":  # its packets are whole already, and the parser loses their offsets
        options["fflags"] = "+noparse"
    with av.open(
        view.as_file(),
        "r",
        demuxer,
        container_options=options,
        buffer_size=READ_BYTES,
    ) as container:
        yield Track(container, view)


def samples_of(frame: av.AudioFrame) -> Samples:
    """(frames, channels)"""
    form, channels = frame.format, frame.layout.nb_channels
    dtype = _DTYPES[form.name.removesuffix("p")]
    planes: Any = frame.planes  # they are buffers, though their stubs do not say so
    if form.is_planar and channels > 1:
        return to_float(np.stack([np.frombuffer(p, dtype, frame.samples) for p in planes], 1))
    return to_float(np.frombuffer(planes[0], dtype, frame.samples * channels).reshape(-1, channels))
