"""rotorear hears faults in drones. The API loads on first use, so that commands start quickly."""

from typing import TYPE_CHECKING

from rotorear.version import __version__ as __version__

__all__ = [
    "Band",
    "Clip",
    "Detector",
    "Finding",
    "Monitor",
    "Recording",
    "RotorearError",
    "enroll",
    "fit",
    "load",
    "load_monitor",
    "save",
    "scan",
    "score",
]

if TYPE_CHECKING:
    from rotorear.api import enroll, fit, load, load_monitor, save, scan, score
    from rotorear.audio import Recording
    from rotorear.bands import Band
    from rotorear.clips import Clip
    from rotorear.detectors.base import Detector
    from rotorear.errors import RotorearError
    from rotorear.field.monitor import Finding, Monitor
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'rotorear' has no attribute {name!r}")
        from rotorear import api

        return getattr(api, name)
