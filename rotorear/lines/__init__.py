"""Rotor lines: spectra that tell the rotors apart, their speeds, and the bands that deviate."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["COARSE", "FINE", "LOUD", "VIEWS", "LineConfig", "LineSpectra", "sample", "smoother"]  # noqa: F405

if TYPE_CHECKING:
    from rotorear.lines.spectra import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:  # on first use, so that `bands` needs no torch
        if name not in __all__:
            raise AttributeError(f"module 'rotorear.lines' has no attribute {name!r}")
        return getattr(import_module("rotorear.lines.spectra"), name)
