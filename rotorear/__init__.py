"""rotorear hears faults in drones. The API loads on first use, so that commands start quickly."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import TYPE_CHECKING

from rotorear.runtime.version import __version__ as __version__


class _TopLevelFinder:
    """A wheel holds the baseline's five files inside the package, and a checkout beside it.

    Either way they are `rotorear.model` and so on, which no file of a user's can shadow.
    """

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        package, _dot, stem = name.partition(".")
        if package != __name__ or stem not in ("dataset", "model", "train", "eval", "test"):
            return None
        return importlib.util.spec_from_file_location(
            name, Path(__file__).parents[1] / f"{stem}.py"
        )


sys.meta_path.append(_TopLevelFinder)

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
    # These bypass `api`, so that a scan on ONNX Runtime needs no torch, and only Classifier
    # imports scikit-learn.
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

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
