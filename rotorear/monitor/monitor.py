"""An enrolled drone. Nothing here needs torch: a model is anything that measures windows."""

import base64
import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from rotorear.audio import Block, Samples, Source
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import RotorearError
from rotorear.lines.bands import HealthyProfile, Profile
from rotorear.monitor.finding import Event, Finding
from rotorear.monitor.gate import Gate
from rotorear.monitor.pushing import PushStream
from rotorear.monitor.records import Records
from rotorear.monitor.scanning import Scan, WindowBatch
from rotorear.monitor.threshold import Calibration
from rotorear.runtime.progress import progress


class Model(Protocol):
    rate: int
    batch_size: int

    def measure(self, audio: Samples) -> tuple[Records, Profile]:
        """(n, samples) -> a record for each window, and (n, bands) of its spectrum."""

    def save(self, path: Path, enrolment: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Monitor:
    """A model of one drone's healthy sound, and the rules that judge by it."""

    model: Model = field(repr=False)
    calibration: Calibration
    gate: Gate
    healthy: HealthyProfile = field(repr=False)
    rpm: float | None  # as enrolled; None if no blade-pass lines were heard
    limits: dict[str, float]  # from which each symptom is named as a cause
    moment: bytes = field(default=b"", repr=False)  # a few enrolled seconds, as an MP3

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
        scan = self._start(source := as_source(source))
        with progress(str(source), None, "s") as bar:
            for batch in scan.batches(1 if on_event else self.model.batch_size):
                if observe:
                    observe(batch)
                if not on_event:
                    bar.update(WINDOW_SECONDS * len(batch.audio))
                elif event := scan.change():
                    on_event(event)
        return scan.finding()

    def stream(self, rate: int, name: str = "stream") -> PushStream:
        """A scan that samples are pushed into."""
        return PushStream(self._start, rate, name)

    def save(self, path: Path | str) -> None:
        """Write a model file. One that is already there is kept beside it."""
        self.model.save(Path(path), self.enrolment())

    def enrolment(self) -> dict[str, Any]:
        """All but the model, as plain values."""
        return {
            "calibration": asdict(self.calibration),
            "gate": asdict(self.gate),
            "healthy": {key: values.tolist() for key, values in asdict(self.healthy).items()},
            "rpm": self.rpm,
            "limits": self.limits,
            "moment": base64.b64encode(self.moment).decode(),
        }

    @classmethod
    def restore(cls, model: Model, enrolment: dict[str, Any]) -> Self:
        healthy = {key: np.array(values, "f4") for key, values in enrolment["healthy"].items()}
        return cls(
            model,
            Calibration(**enrolment["calibration"]),
            Gate(**enrolment["gate"]),
            HealthyProfile(**healthy),
            enrolment["rpm"],
            enrolment["limits"],
            base64.b64decode(enrolment.get("moment", "")),
        )

    def _start(self, source: Source, blocks: Iterable[Block] | None = None) -> Scan:
        return Scan(self, source, blocks)


def as_source(audio: object) -> Source:
    source = Path(audio) if isinstance(audio, str | os.PathLike) else audio
    if not isinstance(source, Source):
        raise RotorearError("Give paths, or arrays with their rate: Recording(samples, rate).")
    return source
