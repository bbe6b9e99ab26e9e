"""Finding, decoding and windowing audio, in constant memory."""

from rotorear.audio.damage import Damage
from rotorear.audio.finding import EXTENSIONS, expand, find_audio, is_clutter
from rotorear.audio.reading import read_blocks, rebatch
from rotorear.audio.sources import MAX_HOURS, Block, Encoded, Recording, Samples, Source, Stream
from rotorear.audio.windows import lowest_rate, read_windows, to_mono

__all__ = ["MAX_HOURS", "Block", "Damage", "Encoded", "Recording", "Samples", "Source", "Stream"]
__all__ += ["EXTENSIONS", "expand", "find_audio", "is_clutter"]
__all__ += ["lowest_rate", "read_blocks", "read_windows", "rebatch", "to_mono"]
