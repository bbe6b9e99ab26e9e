"""One made-up sound in many containers, and what is read back from them."""

import functools
import io
import struct

import av
import numpy as np
import pytest
import soundfile

from rotorear.audio import Damage, Encoded, read_blocks, to_mono
from support.sounds import RATE, hum

SECONDS = 6
SOUND = np.round(hum(0, seconds=SECONDS) * 2**15) / 2**15
# A container, a codec, and the container's options.
FORMATS = {
    "wav": ("wav", "pcm_s16le", {}),
    "rf64": ("wav", "pcm_s24le", {"rf64": "always"}),
    "alaw": ("wav", "pcm_alaw", {}),
    "w64": ("w64", "pcm_s16le", {}),
    "aiff": ("aiff", "pcm_s16be", {}),
    "caf": ("caf", "pcm_s16be", {}),
    "au": ("au", "pcm_s16be", {}),
    "flac": ("flac", "flac", {}),
    "oga": ("ogg", "flac", {}),
    "opus": ("ogg", "libopus", {}),
    "mp3": ("mp3", "libmp3lame", {}),
    "bare mp3": ("mp3", "libmp3lame", {"write_xing": "0", "id3v2_version": "0"}),
    "aac": ("adts", "aac", {}),
    "m4a": ("mp4", "aac", {"output_ts_offset": "-0.064"}),
    "fragments": ("mp4", "aac", {"movflags": "empty_moov", "frag_duration": "500000"}),
    "webm": ("webm", "libopus", {"cluster_time_limit": "500"}),
    "ts": ("mpegts", "aac", {}),
    "wma": ("asf", "wmav2", {}),
}
CHUNKED = ["wav", "rf64", "alaw", "w64", "aiff", "caf"]
COMPRESSED = ["vorbis", *list(FORMATS)[list(FORMATS).index("flac") :]]
ALL = ["vorbis", *FORMATS]


class Pipe(io.RawIOBase):
    """Cannot seek, and gives what it holds in small pieces."""

    def __init__(self, content=b""):
        self.content, self.given = bytearray(content), 0

    def write(self, data):
        self.content += data
        return len(data)

    def writable(self):
        return True

    def read(self, size):
        piece = bytes(self.content[self.given : self.given + min(size, 999)])
        self.given += len(piece)
        return piece


def mux(file, form, rate=RATE, channels=1, video=False, title="", **options):
    container, codec, defaults = FORMATS[form]
    layout = ["mono", "stereo"][channels - 1]
    with av.open(file, "w", container, container_options=defaults | options) as out:
        if title:
            out.metadata["title"] = title
        if video:
            pictures = out.add_stream("mpeg4", rate=1, width=16, height=16)
        audio = out.add_stream(codec, rate=rate, layout=layout, bit_rate=48000)
        for second in range(SECONDS + 3 if video else 0):  # the picture outlasts the sound
            picture = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), "yuv420p")
            picture.pts = second
            out.mux(pictures.encode(picture))
        if video != "only":
            sound = SOUND if rate == RATE else hum(1, seconds=SECONDS, rate=rate)
            frame = av.AudioFrame.from_ndarray(np.tile(sound, (channels, 1)), "fltp", layout)
            frame.sample_rate, frame.pts = rate, 0
            fifo = av.AudioFifo()
            fifo.write(frame)
            for piece in [*fifo.read_many(1000, partial=True), None]:
                out.mux([p for p in audio.encode(piece) if p.size or container != "ogg"])
    return file


@functools.cache
def encode(form, rate=RATE, channels=1, **options):
    if form != "vorbis":
        return mux(io.BytesIO(), form, rate, channels, **options).getvalue()
    sound = SOUND if rate == RATE else hum(1, seconds=SECONDS, rate=rate)
    soundfile.write(file := io.BytesIO(), np.tile(sound, (channels, 1)).T, rate, format="OGG")
    return file.getvalue()


def hear(source):
    """The samples at 16 kHz, and the damage."""
    source, damage = Encoded(source, "file") if isinstance(source, bytes) else source, Damage()
    return np.concatenate(list(to_mono(read_blocks(source, damage), RATE))), damage


def assert_whole(source, seconds=SECONDS, within=0.25):
    sound, damage = hear(source)
    assert len(sound) / RATE == pytest.approx(seconds, abs=within)
    assert not damage
    return sound


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def video(container, tracks, seconds, codec="aac", **options):
    """`seconds` of picture, and audio tracks that are each (the second it starts at, its sound)."""
    with av.open(file := io.BytesIO(), "w", container, container_options=options) as out:
        pictures, packets = out.add_stream("mpeg4", rate=5, width=16, height=16), []
        streams = [out.add_stream(codec, rate=RATE, layout="mono", bit_rate=48000) for _ in tracks]
        for number in range(5 * seconds):
            picture = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), "yuv420p")
            picture.pts = number
            packets += pictures.encode(picture)
        for stream, (start, sound) in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(sound[None].astype("f4"), "fltp", "mono")
            frame.sample_rate, frame.pts = RATE, start * RATE
            packets += [*stream.encode(frame), *stream.encode()]
        out.mux(sorted(packets, key=lambda packet: float(packet.dts * packet.time_base)))
    return file.getvalue()
