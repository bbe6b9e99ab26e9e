"""An exported enrolment, on ONNX Runtime."""

from pathlib import Path
from typing import Any

from rotorear.audio import Samples
from rotorear.errors import RotorearError
from rotorear.lines.bands import Profile
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.records import FIGURES, Records, records_of
from rotorear.storage.files import keep_earlier, write_file
from rotorear.storage.onnxfile import open_onnx
from rotorear.storage.outputs import ONNX, prepare_outputs


class OnnxModel:
    batch_size = 4  # more windows at once take more memory, and no less time

    def __init__(self, content: bytes, name: object) -> None:
        self._content = content
        # Further threads would spin between these small steps, on a computer that has other work.
        self._session, self.description = open_onnx(content, name, threads=1)
        if "enrolment" not in self.description:
            raise RotorearError(f"{name} has no threshold. Export a model from `rotorear enroll`.")
        if self.description["figures"] != list(FIGURES):
            raise RotorearError(f"{name} is from another version of rotorear. Export it again.")
        self.rate: int = self.description["settings"]["sr"]

    def measure(self, audio: Samples) -> tuple[Records, Profile]:
        figures, profiles = self._session.run(None, {"audio": audio})
        return records_of(figures), profiles

    def save(self, path: Path, enrolment: dict[str, Any]) -> None:
        prepare_outputs((path, ONNX))
        keep_earlier(path)
        write_file(path, self._content)

    def monitor(self) -> Monitor:
        return Monitor.restore(self, self.description["enrolment"])
