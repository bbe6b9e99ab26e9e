"""The pieces that a training loop borrows, and a ready-made loop over them."""

from rotorear.training.checkpoint import Checkpoints
from rotorear.training.loop import Loss, train
from rotorear.training.run import Run, TrainingConfig

__all__ = ["Checkpoints", "Loss", "Run", "TrainingConfig", "train"]
