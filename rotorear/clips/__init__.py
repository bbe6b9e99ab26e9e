"""Sets of clips. A clip is cut into windows, and a row is one window's audio or features."""

from rotorear.clips.reading import apply_front_end, handle_unusable, read_clips
from rotorear.clips.rows import Clip, Clips, Condition, FrontEnd, Rows, fingerprint

__all__ = [
    "Clip",
    "Clips",
    "Condition",
    "FrontEnd",
    "Rows",
    "apply_front_end",
    "fingerprint",
    "handle_unusable",
    "read_clips",
]
