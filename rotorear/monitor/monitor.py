"""An enrolled drone, and its verdict on a recording."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from rotorear.audio import Source
from rotorear.clips import Condition
from rotorear.config import WINDOW_SECONDS, Settings
from rotorear.detectors.base import Detector
from rotorear.detectors.saving import restore_model, save_model
from rotorear.errors import RotorearError, UnusableAudioError
from rotorear.lines import LineSpectra
from rotorear.lines.bands import Band, HealthyProfile, Profile
from rotorear.monitor.flight import RotorSound, runs_of, steady_flight
from rotorear.monitor.listening import MEASURES, Listener, WindowBatch
from rotorear.monitor.threshold import Calibration, Scores, timeline
from rotorear.monitor.timebins import TimeBins
from rotorear.runtime.device import choose_device
from rotorear.runtime.torchstate import plain_torch
from rotorear.storage.modelfile import read_model

Verdict = Literal["healthy", "anomalous", "unusable"]
_RECORD = np.dtype([("score", "f4"), ("similarity", "f4"), ("measures", MEASURES)])


@dataclass(frozen=True)
class Finding:
    """What a scan says of one recording."""

    file: str
    verdict: Verdict
    score: float | None  # anomalous if above the threshold; None if unusable
    threshold: float
    reason: str = ""  # why it is unusable
    seconds: float = 0.0
    flight_seconds: float = 0.0  # the part that was judged
    # When it was anomalous, in seconds, and where in frequency.
    intervals: list[tuple[float, float]] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)
    # The score through time, one value for each 2 s; NaN outside steady flight.
    timeline: Scores = field(default_factory=lambda: np.empty(0), repr=False, compare=False)


@dataclass(frozen=True)
class Monitor:
    """Detectors fitted to one drone, each without some recordings, and their threshold."""

    detectors: list[Detector]
    calibration: Calibration
    sound: RotorSound
    healthy: HealthyProfile
    lines: LineSpectra = field(repr=False)

    @property
    def rate(self) -> int:
        return self.detectors[0].settings.sr

    def scan(
        self, source: Source | str, observe: Callable[[WindowBatch], None] | None = None
    ) -> Finding:
        """Judge one recording. A bad one is `unusable`, not an error."""
        source = Path(source) if isinstance(source, str | os.PathLike) else source
        try:
            with plain_torch(self.detectors[0].device):
                return self._scan(source, observe)
        except UnusableAudioError as error:
            return Finding(str(source), "unusable", None, self.calibration.threshold, error.reason)

    def save(self, path: Path | str) -> None:
        """Write a model file. One that is already there is kept beside it."""
        first, *others = self.detectors
        enrolment = {
            "other_states": [detector.state() for detector in others],
            "calibration": asdict(self.calibration),
            "sound": asdict(self.sound),
            "healthy": {key: values.tolist() for key, values in asdict(self.healthy).items()},
        }
        save_model(first, Path(path), enrolment=enrolment)

    @classmethod
    def read(cls, path: Path, settings: Settings) -> "Monitor":
        if not path.is_file():
            raise RotorearError(f"There is no model at {path}. `rotorear enroll` makes one.")
        content = read_model(path)
        if (enrolment := content.get("enrolment")) is None:
            raise RotorearError(
                f"{path} has no threshold. `rotorear enroll` makes a model with one."
            )
        device = choose_device(settings)
        detectors = [
            restore_model(own, path, settings, device)
            for own in (
                content,
                *(content | {"state": s, "response": None} for s in enrolment["other_states"]),
            )
        ]
        healthy = {
            key: np.array(values, np.float32) for key, values in enrolment["healthy"].items()
        }
        with plain_torch(device):
            lines = LineSpectra(detectors[0].settings.sr).to(device)
        calibration, sound = (
            Calibration(**enrolment["calibration"]),
            RotorSound(**enrolment["sound"]),
        )
        return cls(detectors, calibration, sound, HealthyProfile(**healthy), lines)

    def _scan(self, source: Source, observe: Callable[[WindowBatch], None] | None) -> Finding:
        templates, listener = (
            self.sound.templates(self.lines),
            Listener(source, self.lines, self.rate),
        )
        records = bytearray()  # one buffer: many small arrays would pin the freed audio's memory
        profiles = TimeBins(len(templates))
        for batch in listener:
            records += self._records(batch, templates).tobytes()
            profiles.add(batch.profile)
            if observe:
                observe(batch)
        return self._judge(listener, np.frombuffer(records, _RECORD), profiles)

    def _records(self, batch: WindowBatch, templates: Profile) -> NDArray[np.void]:
        first, conditions = self.detectors[0], [Condition()] * len(batch.audio)
        shared = first.front_end_key == self.lines.key
        rows = batch.spectra if shared else first.front_end(batch.audio)
        votes = [detector.score_windows(rows, conditions) for detector in self.detectors]
        records = np.empty(len(rows), _RECORD)
        records["score"] = torch.stack(votes).mean(0).cpu().numpy()
        records["similarity"] = (batch.pattern @ templates).max(1)
        records["measures"] = batch.measures
        return records

    def _judge(self, listener: Listener, records: NDArray[np.void], profiles: TimeBins) -> Finding:
        """The finding on what has been heard so far."""
        source, threshold = listener.source, self.calibration.threshold
        steady = steady_flight(
            source, records["measures"], records["similarity"], listener.clipped, self.sound
        )
        through_time = np.full(len(steady), np.nan)
        through_time[steady] = timeline(
            records["score"][steady].astype(float), self.calibration.spread
        )
        if not np.isfinite(score := float(through_time[steady].max())):
            raise UnusableAudioError(source, "gets no finite score")
        over = through_time > threshold
        seconds = round(listener.seconds, 2)
        return Finding(
            str(source),
            "anomalous" if over.any() else "healthy",
            score,
            threshold,
            seconds=seconds,
            flight_seconds=min(seconds, WINDOW_SECONDS * float(steady.sum())),
            intervals=[
                (float(a * WINDOW_SECONDS), min(seconds, float(b * WINDOW_SECONDS)))
                for a, b in runs_of(over)
            ],
            bands=self.healthy.deviations(profiles.mean_at(over), at_least=1) if over.any() else [],
            timeline=through_time,
        )
