"""The detectors by name. Each is imported only when it is asked for."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import zlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from rotorear.errors import RotorearError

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


def detector_class(detector: str | type) -> type[Detector]:
    """A registered detector, the one in FILE.py:CLASS, or a class as it is."""
    from rotorear.detectors.base import Detector

    found: object = detector
    if isinstance(detector, str):
        place, _, name = REGISTRY.get(detector, detector).rpartition(":")
        if not place:
            known = ", ".join(REGISTRY)
            raise RotorearError(
                f"There is no detector {name!r}. Choose from {known}, or give FILE.py:CLASS."
            )
        module = _run_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
        found = getattr(module, name, None)
    if not isinstance(found, type) or not issubclass(found, Detector):
        raise RotorearError(f"{detector} is not a subclass of rotorear.Detector.")
    if missing := sorted(found.__abstractmethods__):
        raise RotorearError(f"{found.__name__} still needs {' and '.join(missing)}.")
    return found


def _run_file(path: Path) -> ModuleType:
    """A user's file, which may import its neighbours as a script would."""
    path = path.expanduser().resolve()
    name = f"rotorear_user_{zlib.crc32(bytes(path)):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise RotorearError(f"There is no file {path}.")
        sys.path.append(str(path.parent))
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
