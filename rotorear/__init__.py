"""rotorear hears faults in drones. The API loads on first use, so that commands start quickly."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from rotorear.runtime.version import __version__ as __version__

# A wheel holds model.py and dataset.py inside the package, and a checkout beside it. Either way
# they are `rotorear.model` and `rotorear.dataset`, which no file of a user's can shadow.
if not Path(__file__).with_name("model.py").exists():
    __path__.append(str(Path(__file__).parents[1]))

__all__ = [
    "Band",
    "Classifier",
    "Clip",
    "Detector",
    "Event",
    "Finding",
    "Monitor",
    "Recording",
    "RotorearError",
    "Stream",
    "embed",
    "enroll",
    "figures",
    "fit",
    "load",
    "load_monitor",
    "load_split",
    "save",
    "scan",
    "score",
    "score_table",
]

if TYPE_CHECKING:
    from rotorear.api import (
        embed,
        enroll,
        figures,
        fit,
        load,
        load_split,
        save,
        score,
        score_table,
    )
    from rotorear.audio import Recording, Stream
    from rotorear.classify.estimator import Classifier
    from rotorear.clips import Clip
    from rotorear.detectors.base import Detector
    from rotorear.errors import RotorearError
    from rotorear.lines.bands import Band
    from rotorear.monitor.finding import Event, Finding
    from rotorear.monitor.loading import load_monitor, scan
    from rotorear.monitor.monitor import Monitor
else:
    # Apart from `api`: a scan on ONNX Runtime needs no torch, and only Classifier scikit-learn.
    _HOMES = {
        "classify.estimator": ("Classifier",),
        "audio": ("Recording", "Stream"),
        "errors": ("RotorearError",),
        "monitor.finding": ("Band", "Event", "Finding"),
        "monitor.loading": ("Monitor", "load_monitor", "scan"),
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'rotorear' has no attribute {name!r}")
        home = next((key for key, names in _HOMES.items() if name in names), "api")
        return getattr(importlib.import_module(f"rotorear.{home}"), name)
