"""One training loop for every network."""

from rotorear.training.checkpoint import Checkpoints
from rotorear.training.loop import train

__all__ = ["Checkpoints", "train"]
