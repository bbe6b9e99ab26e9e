"""What FFmpeg's FLAC demuxer does slowly, or not at all."""

import av
import numpy as np

CHECKED = {"err_detect": "crccheck+explode"}
CLIP_BYTES = 2**19
_CLIP_SAMPLES = 2**23


def first_sample(frame: memoryview, block: int) -> int:
    """Where a frame begins. Its header numbers that sample, or the frame, in the way of UTF-8."""
    header = bytes(frame[:11]).ljust(11, b"\0")
    length = 8 - (header[4] ^ 0xFF).bit_length()
    number = header[4] & 0x7F >> length
    for byte in header[5 : 4 + length]:
        number = number << 6 | byte & 0x3F
    return number if header[1] & 1 else number * block


def decode_clip(file: bytes) -> list[av.AudioFrame]:
    """A short file's frames, decoded as one packet, or none if anything about it is amiss.

    This takes a third of the time, and takes and releases the GIL far less often.
    """
    info, start, last = file[8:42], 4, False
    while not last and start < len(file):
        last, start = file[start] > 127, start + 4 + int.from_bytes(file[start + 1 : start + 4])
    # Every frame begins with 0xFF, which bounds the memory that they can take.
    most_frames = np.count_nonzero(np.frombuffer(file, np.uint8) == 0xFF)
    if start >= len(file) or most_frames * int.from_bytes(info[2:4]) > _CLIP_SAMPLES:
        return []
    if file.find(b"fLaC", start) > 0:  # another is joined to it
        return []
    codec = av.CodecContext.create("flac", "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.extradata, codec.options, codec.thread_count = info, dict(CHECKED), 1
    try:
        frames = codec.decode(av.Packet(file[start:]))
    except av.FFmpegError:
        return []
    stated = int.from_bytes(info[13:18]) % 2**36
    return frames if sum(frame.samples for frame in frames) == stated else []
