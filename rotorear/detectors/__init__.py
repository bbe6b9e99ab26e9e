"""The detectors by name. Each is imported only when it is asked for."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rotorear.errors import RotorearError
from rotorear.runtime.userfiles import import_file

if TYPE_CHECKING:
    from rotorear.detectors.base import Detector

REGISTRY = {
    "wavenet": "rotorear.detectors.wavenet:WaveNetDetector",
    "spectral": "rotorear.detectors.spectral:SpectralDetector",
    "embedding": "rotorear.detectors.embedding:EmbeddingDetector",
    "rotor": "rotorear.detectors.rotor:RotorDetector",
    "ensemble": "rotorear.detectors.ensemble:EnsembleDetector",
    "orders": "rotorear.detectors.orders:OrderDetector",
}
_FUSED = {"fused": "rotorear.detectors.fused:FusedDetector"}  # made by `rotorear fuse`, not trained


def detector_class(detector: str | type) -> type[Detector]:
    """A registered detector, the one in FILE.py:CLASS, or a class as it is."""
    from rotorear.detectors.base import Detector

    kind = _import_class(detector) if isinstance(detector, str) else detector
    if not isinstance(kind, type) or not issubclass(kind, Detector):
        raise RotorearError(f"{detector} is not a subclass of rotorear.Detector.")
    if missing := sorted(kind.__abstractmethods__):
        raise RotorearError(f"{kind.__name__} still needs {' and '.join(missing)}.")
    return kind


def stored_name(kind: type) -> str:
    """What a model file calls a detector. Of a user's file it keeps no path to import it by."""
    file = Path(getattr(sys.modules.get(kind.__module__), "__file__", None) or "file.py")
    for name, target in (REGISTRY | _FUSED).items():
        if target.endswith(f":{kind.__name__}") and _import_class(target) is kind:
            return name
    return f"{file.name}:{kind.__name__}"


def _import_class(detector: str) -> object:
    place, _, name = (REGISTRY | _FUSED).get(detector, detector).rpartition(":")
    if not place:
        raise RotorearError(
            f"There is no detector {name!r}. Choose from {', '.join(REGISTRY)}, or give "
            "FILE.py:CLASS."
        )
    module = import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    return getattr(module, name, None)
