"""Clips as rows, one for each window: what every detector is fitted on and scores."""

from rotorear.clips.ahead import ReadAhead
from rotorear.clips.reading import handle_unusable, read_clips, through
from rotorear.clips.rows import Clip, Clips, Condition, FrontEnd, Rows, fingerprint

__all__ = [
    "Clip",
    "Clips",
    "Condition",
    "FrontEnd",
    "ReadAhead",
    "Rows",
    "fingerprint",
    "handle_unusable",
    "read_clips",
    "through",
]
