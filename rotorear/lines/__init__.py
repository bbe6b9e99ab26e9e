"""Rotor lines: spectra that tell the rotors apart, their speeds, and the symptoms of faults."""

from rotorear.lines.spectra import (
    COARSE,
    FINE,
    LOUD,
    VIEWS,
    LineConfig,
    LineSpectra,
    sample,
    smoother,
)

__all__ = ["COARSE", "FINE", "LOUD", "VIEWS", "LineConfig", "LineSpectra", "sample", "smoother"]
