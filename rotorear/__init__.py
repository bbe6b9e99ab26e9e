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

if TYPE_CHECKING:
    from rotorear.api import embed as embed
    from rotorear.api import enroll as enroll
    from rotorear.api import figures as figures
    from rotorear.api import fit as fit
    from rotorear.api import load as load
    from rotorear.api import load_split as load_split
    from rotorear.api import save as save
    from rotorear.api import score as score
    from rotorear.api import score_table as score_table
    from rotorear.audio import Recording as Recording
    from rotorear.audio import Stream as Stream
    from rotorear.classify.estimator import Classifier as Classifier
    from rotorear.clips import Clip as Clip
    from rotorear.detectors.base import Detector as Detector
    from rotorear.errors import RotorearError as RotorearError
    from rotorear.features.bands import Band as Band
    from rotorear.monitor.finding import Event as Event
    from rotorear.monitor.finding import Finding as Finding
    from rotorear.monitor.monitor import Monitor as Monitor
    from rotorear.monitor.monitor import load_monitor as load_monitor
    from rotorear.monitor.monitor import scan as scan
else:
    # Not all are in `api`, so that a scan on ONNX Runtime needs no torch, and only Classifier
    # imports scikit-learn.
    _MODULES = {
        "api": "Clip Detector embed enroll figures fit load load_split save score score_table",
        "classify.estimator": "Classifier",
        "audio": "Recording Stream",
        "errors": "RotorearError",
        "monitor.finding": "Band Event Finding",
        "monitor.monitor": "Monitor load_monitor scan",
    }
    _MODULE_OF = {name: module for module, names in _MODULES.items() for name in names.split()}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'rotorear' has no attribute {name!r}")
        return getattr(importlib.import_module(f"rotorear.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
