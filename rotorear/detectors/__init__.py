"""The detectors by name. Each is imported only when it is asked for."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from rotorear.errors import RotorearError

if TYPE_CHECKING:
    from rotorear.detectors.base import Detector

REGISTRY = {
    "wavenet": "rotorear.detectors.wavenet:WaveNetDetector",
    "spectral": "rotorear.detectors.spectral:SpectralDetector",
    "embedding": "rotorear.detectors.embedding:EmbeddingDetector",
    "ensemble": "rotorear.detectors.ensemble:EnsembleDetector",
}


def detector_class(name: str) -> type[Detector]:
    if name not in REGISTRY:
        raise RotorearError(f"There is no detector {name!r}. Choose from {', '.join(REGISTRY)}.")
    module, _, attribute = REGISTRY[name].partition(":")
    found: type[Detector] = getattr(importlib.import_module(module), attribute)
    return found
