"""Rotor lines: spectra that tell the rotors apart, and the bands in which they deviate."""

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
