"""Opening an enrolment, and scanning with it. Only a .pth model imports torch."""

import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path

from rotorear.audio import Recording, Source, Stream, expand
from rotorear.config import Settings, from_keywords
from rotorear.errors import RotorearError
from rotorear.monitor.finding import Finding
from rotorear.monitor.monitor import Monitor, as_source
from rotorear.monitor.onnxmodel import OnnxModel

# A file, a folder of files, or samples with their rate.
Audio = str | os.PathLike[str] | Recording


def load_monitor(path: str | os.PathLike[str], **settings: object) -> Monitor:
    """Open what `rotorear enroll`, `rotorear export` or `Monitor.save` wrote."""
    return read_monitor(Path(path), from_keywords(settings))


def scan(monitor: Monitor, recordings: Audio | Iterable[Audio]) -> list[Finding]:
    """One finding for each recording. `monitor.scan` takes a single one."""
    return [monitor.scan(source) for source in sources_of(recordings)]


def sources_of(audio: Audio | Iterable[Audio]) -> list[Source]:
    single = isinstance(audio, str | os.PathLike | Recording | Stream)
    items = map(as_source, [audio] if single else audio)  # type: ignore[arg-type]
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
