"""rotorear hears faults in drones. The API loads on first use, so that commands start quickly."""

from pathlib import Path
from typing import TYPE_CHECKING

from rotorear.runtime.version import __version__ as __version__

# A wheel holds model.py and dataset.py inside the package, and a checkout beside it. Either way
# they are `rotorear.model` and `rotorear.dataset`, which no file of a user's can shadow.
if not Path(__file__).with_name("model.py").exists():
    __path__.append(str(Path(__file__).parents[1]))

__all__ = [
    "Band",
    "Clip",
    "Detector",
    "Finding",
    "Monitor",
    "Recording",
    "RotorearError",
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
        load_monitor,
        load_split,
        save,
        scan,
        score,
        score_table,
    )
    from rotorear.audio import Recording
    from rotorear.clips import Clip
    from rotorear.detectors.base import Detector
    from rotorear.errors import RotorearError
    from rotorear.lines.bands import Band
    from rotorear.monitor.monitor import Finding, Monitor
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'rotorear' has no attribute {name!r}")
        from rotorear import api

        return getattr(api, name)
