"""Finding, decoding and windowing audio, in constant memory."""

from rotorear.audio.damage import Damage, Gap
from rotorear.audio.finding import EXTENSIONS, expand, find_audio, is_clutter
from rotorear.audio.reading import read_blocks, rebatch
from rotorear.audio.sources import (
    MAX_CHANNELS,
    MAX_HOURS,
    RATES,
    RAW_ENCODINGS,
    Block,
    Encoded,
    Recording,
    Samples,
    Source,
    Stream,
)
from rotorear.audio.windows import lowest_rate, read_windows, to_mono

__all__ = [
    "EXTENSIONS",
    "MAX_CHANNELS",
    "MAX_HOURS",
    "RATES",
    "RAW_ENCODINGS",
    "Block",
    "Damage",
    "Encoded",
    "Gap",
    "Recording",
    "Samples",
    "Source",
    "Stream",
    "expand",
    "find_audio",
    "is_clutter",
    "lowest_rate",
    "read_blocks",
    "read_windows",
    "rebatch",
    "to_mono",
]
