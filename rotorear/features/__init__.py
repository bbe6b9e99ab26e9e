"""Log-mel spectrograms and filter banks."""

from rotorear.features.logmel import LogMel

__all__ = ["LogMel"]
