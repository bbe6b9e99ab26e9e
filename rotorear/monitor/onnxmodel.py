"""An exported enrolment, on ONNX Runtime."""

from pathlib import Path
from typing import Any

from rotorear.audio import Samples
from rotorear.errors import RotorearError
from rotorear.features.bands import Profile
from rotorear.monitor.records import FIGURES, Records, as_records
from rotorear.storage.files import replace_keeping_earlier
from rotorear.storage.onnxfile import open_onnx
from rotorear.storage.outputs import ONNX, prepare_outputs

_RENAMED = {  # the names in exports of earlier releases
    "clarity": "line_snr",
    "likeness": "envelope_similarity",
    "mains": "mains_share",
    "peak": "blade_pass_level",
}


class OnnxModel:
    batch_size = 8  # more windows at once take more memory, and little less time

    def __init__(self, content: bytes, name: object) -> None:
        self._content = content
        # Further threads would spin between these small steps, on a computer that has other work.
        self._session, self.description = open_onnx(content, name, threads=1)
        if "enrolment" not in self.description:
            raise RotorearError(f"{name} has no threshold. Export a model from `rotorear enroll`.")
        self._figures = [_RENAMED.get(figure, figure) for figure in self.description["figures"]]
        if not set(FIGURES) <= set(self._figures):
            raise RotorearError(f"{name} is from another version of rotorear. Export it again.")
        self.rate: int = self.description["settings"]["sr"]

    def measure(self, audio: Samples) -> tuple[Records, Profile]:
        figures, profiles = self._session.run(None, {"audio": audio})
        return as_records(self._figures, figures), profiles

    def save(self, path: Path, enrolment: dict[str, Any]) -> None:
        prepare_outputs((path, ONNX))
        replace_keeping_earlier(path, self._content)
