"""An enrolled drone: opening it, scanning with it and saving it. Only a .pth model needs torch.

A scan takes four steps: `scanning` measures each window, `gate` says whether it can be judged,
`threshold` scores it, and `verdict` gives the finding or the event. `rules` has their thresholds.
"""

import base64
import importlib.util
import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from rotorear.audio import Recording, Source, Stream, expand
from rotorear.config import WINDOW_SECONDS, Settings, from_keywords
from rotorear.errors import RotorearError
from rotorear.features.bands import HealthyProfile
from rotorear.monitor.finding import Event, Finding
from rotorear.monitor.onnxmodel import OnnxModel
from rotorear.monitor.pushing import PushStream
from rotorear.monitor.recognition import Signature
from rotorear.monitor.rules import Rules
from rotorear.monitor.scanning import Enrolment, Model, Scan, WindowBatch
from rotorear.monitor.threshold import Calibration
from rotorear.runtime.progress import progress

# A file, a folder of files, or samples with their rate.
Audio = str | os.PathLike[str] | Recording


@dataclass(frozen=True)
class Monitor(Enrolment):
    """A model of one drone's healthy sound, and the rules that judge by it."""

    moment: bytes = field(default=b"", repr=False)  # a few enrolled seconds, as an MP3
    # The smallest planted fault of each kind that was caught, or None if none was.
    smallest_faults: dict[str, float | None] = field(default_factory=dict)

    @property
    def rate(self) -> int:
        return self.model.rate

    def scan(
        self,
        source: Source | str | os.PathLike[str],
        observe: Callable[[WindowBatch], None] | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> Finding:
        """Judge one recording. A bad one is `unusable`, not an error.

        `observe` sees each batch of windows, and `on_event` each change of state as it happens.
        """
        scan = Scan(self, source := _as_source(source))
        with progress(str(source), None, "s") as bar:
            for batch in scan.batches(1 if on_event else self.model.batch_size):
                if observe:
                    observe(batch)
                if not on_event:
                    bar.update(WINDOW_SECONDS * len(batch.audio))
                elif event := scan.change():
                    on_event(event)
        return scan.finding()

    def stream(self, rate: int, name: str = "stream", channels: int | None = None) -> PushStream:
        """A scan that samples are pushed into."""
        return PushStream(self, rate, name, channels)

    def save(self, path: Path | str) -> None:
        """Write a model file. One that is already there is kept beside it."""
        self.model.save(Path(path), self.enrolment())

    def enrolment(self) -> dict[str, Any]:
        """All but the model, as plain values."""
        return {
            "calibration": asdict(self.calibration),
            "rules": asdict(self.rules),
            "healthy": {key: values.tolist() for key, values in asdict(self.healthy).items()},
            "templates": self.signature.templates.tolist(),
            "rpm": self.rpm,
            "limits": self.limits,
            "moment": base64.b64encode(self.moment).decode(),
            "smallest_faults": self.smallest_faults,
        }

    @classmethod
    def restore(cls, model: Model, stored: dict[str, Any]) -> Self:
        healthy = HealthyProfile(**{k: np.array(v, "f4") for k, v in stored["healthy"].items()})
        templates = np.array(stored.get("templates", [healthy.mean]), "f4")
        rules = Rules(**stored["rules"]) if "rules" in stored else _earlier_rules(stored, healthy)
        return cls(
            calibration=Calibration(**stored["calibration"]),
            rules=rules,
            rpm=stored.get("rpm"),
            limits=stored.get("limits", {}),
            model=model,
            healthy=healthy,
            signature=Signature(healthy.hertz, templates, stored.get("rpm")),
            moment=base64.b64decode(stored.get("moment", "")),
            smallest_faults=stored.get("smallest_faults", {}),
        )


def load_monitor(path: str | os.PathLike[str], **settings: object) -> Monitor:
    """Open what `rotorear enroll`, `rotorear export` or `Monitor.save` wrote."""
    return read_monitor(Path(path), from_keywords(settings))


def scan(monitor: Monitor, recordings: Audio | Iterable[Audio]) -> list[Finding]:
    """One finding for each recording. `monitor.scan` takes a single one."""
    return [monitor.scan(source) for source in sources_of(recordings)]


def sources_of(audio: Audio | Iterable[Audio]) -> list[Source]:
    single = isinstance(audio, str | os.PathLike | Recording | Stream)
    items = map(_as_source, [audio] if single else audio)  # type: ignore[arg-type]
    return [
        source
        for item in items
        for source in (expand([item]) if isinstance(item, Path) else [item])
    ]


def read_monitor(path: Path, settings: Settings) -> Monitor:
    if not path.is_file():
        raise RotorearError(f"There is no model at {path}. `rotorear enroll` makes one.")
    if path.suffix.lower() == ".onnx":
        model = OnnxModel(path.read_bytes(), path)
        return Monitor.restore(model, model.description["enrolment"])
    if not importlib.util.find_spec("torch"):
        raise RotorearError(
            f"{path} needs torch. Where that is installed, `rotorear export drone.onnx --model "
            f"{path.name}` writes a model that does not."
        )
    from rotorear.monitor import torchmodel
    from rotorear.storage.modelfile import read_model

    if "enrolment" not in (content := read_model(path)):
        raise RotorearError(f"{path} has no threshold. `rotorear enroll` makes a model with one.")
    return Monitor.restore(torchmodel.restore(content, path, settings), content["enrolment"])


def _earlier_rules(stored: dict[str, Any], healthy: HealthyProfile) -> Rules:
    """Earlier releases stored no template but the mean. The more the enrolled lines varied about
    that, as they do between manoeuvres, the less similarity to it can be asked for."""
    above_rumble = healthy.hertz > 100
    variation = healthy.spread[above_rumble].max() / healthy.mean[above_rumble].max()
    scale = float(np.interp(variation, (0.33, 0.55), (1, 0.55)))
    return Rules(
        bare_motor=not stored.get("gate", {}).get("propellers", True),
        min_similarity=scale * Rules.min_similarity,
        min_speed_fit=0.9 * scale * Rules.min_speed_fit,
    )


def _as_source(audio: object) -> Source:
    source = Path(audio) if isinstance(audio, str | os.PathLike) else audio
    if not isinstance(source, Source):
        raise RotorearError("Give paths, or arrays with their rate: Recording(samples, rate).")
    return source
