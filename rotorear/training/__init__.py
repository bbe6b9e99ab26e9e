"""One training loop for every network."""

from rotorear.training.checkpoint import Checkpoints
from rotorear.training.loop import TrainingConfig, train

__all__ = ["Checkpoints", "TrainingConfig", "train"]
