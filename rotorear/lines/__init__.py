"""Rotor lines: spectra that tell the rotors apart, their speeds, and the bands that deviate."""

from typing import TYPE_CHECKING

__all__ = ["COARSE", "FINE", "LOUD", "VIEWS", "LineConfig", "LineSpectra", "sample", "smoother"]

if TYPE_CHECKING:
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
else:

    def __getattr__(name: str) -> object:  # on first use, so that `bands` needs no torch
        if name not in __all__:
            raise AttributeError(f"module 'rotorear.lines' has no attribute {name!r}")
        import rotorear.lines.spectra

        return getattr(rotorear.lines.spectra, name)
