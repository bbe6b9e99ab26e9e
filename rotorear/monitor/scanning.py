"""One recording under way. Step 1 of a scan is here: each window is measured as it arrives.

A file is a stream that ends, so both are scanned by the same code.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from rotorear.audio import MAX_HOURS, Block, Samples, Source
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import UnusableAudioError
from rotorear.features.bands import Band, HealthyProfile, Profile
from rotorear.monitor.finding import Event, Finding
from rotorear.monitor.listening import Listener
from rotorear.monitor.recognition import Signature
from rotorear.monitor.records import RECORD, Mask, Records
from rotorear.monitor.verdict import Judge

log = logging.getLogger(__name__)

DAY = MAX_HOURS * 3600 // WINDOW_SECONDS  # records are summed up and dropped after this many
_INTERVALS_KEPT = 1000


class Model(Protocol):
    """Anything that measures windows: on torch, or on ONNX Runtime."""

    rate: int
    batch_size: int

    def measure(self, audio: Samples) -> tuple[Records, Profile]:
        """(n, samples) -> a record for each window, and (n, bands) of its spectrum."""

    def save(self, path: Path, enrolment: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Enrolment(Judge):
    """All that a scan needs."""

    model: Model = field(repr=False)
    healthy: HealthyProfile = field(repr=False)
    signature: Signature = field(repr=False)


class WindowBatch(NamedTuple):
    audio: Samples  # (n, samples), mono, at the model's rate
    records: Records
    deviant: Mask  # the windows that are audible and, by themselves, over the threshold


class Scan:
    """`batches` hears the recording; `change` and `finding` can be asked between them."""

    def __init__(
        self, enrolment: Enrolment, source: Source, blocks: Iterable[Block] | None = None
    ) -> None:
        self.enrolment, self.rules = enrolment, enrolment.rules
        self.listener = Listener(source, enrolment.model.rate, blocks)
        self.failure = ""  # why it ended early
        self.windows = 0
        self._buffer = bytearray()  # one buffer: many small arrays would pin the freed audio
        self._last_profiles = np.empty((0, len(enrolment.healthy.hertz)), np.float32)
        self._deviant_sum, self._deviant_count = np.zeros(len(enrolment.healthy.hertz)), 0
        self._earlier_days: Finding | None = None
        self._last_event: Event | None = None

    def batches(self, size: int) -> Iterator[WindowBatch]:
        """Hear the recording to its end. Whatever goes wrong ends up in the finding."""
        try:
            for audio, clipped in self.listener.batches(size):
                yield self._measure(audio, clipped)
        except UnusableAudioError as error:
            self.failure = error.reason
        except Exception as error:  # one recording must not end a scan of many
            log.debug("Scanning %s failed.", self.listener.source, exc_info=True)
            self.failure = f"could not be analysed ({type(error).__name__}: {error})"

    def change(self) -> Event | None:
        """The present state, if it is news. An anomaly is told again once its cause is known."""
        now = round(min(WINDOW_SECONDS * float(self.windows), self.listener.seconds), 2)
        event = self.enrolment.present(self._records(self.rules.recent), now)
        last = self._last_event
        if event and (
            not last or event.state != last.state or last.cause == "unknown" != event.cause
        ):
            self._last_event = event
            return event
        return None

    def finding(self) -> Finding:
        """The finding on all that has been heard."""
        finding = self._judge(self._records(), round(self.listener.seconds, 2))
        damage = str(self.listener.damage)
        if self.failure and finding.verdict == "anomalous":  # the fault stands, whatever followed
            damage = ", and ".join(filter(None, [damage, self.failure]))
        elif self.failure:
            finding = replace(finding, verdict="unusable", score=None, reason=self.failure)
        return replace(finding, damage=damage)

    def _measure(self, audio: Samples, clipped: list[float]) -> WindowBatch:
        records, profiles = self.enrolment.model.measure(audio)
        records["clipped"] = clipped
        self._last_profiles = np.concatenate([self._last_profiles[-self.rules.stretch :], profiles])
        self.enrolment.signature.compare(self._last_profiles, self.rules.stretch, records)
        windows = self.enrolment.windows(records)
        deviant = windows.over & (windows.snr >= 1)
        self._deviant_sum += profiles[deviant].sum(0)
        self._deviant_count += int(deviant.sum())
        self._buffer += records.tobytes()
        self.windows += len(records)
        if len(self._buffer) >= (DAY + self.rules.recent) * RECORD.itemsize:
            end = self._dropped_seconds() + WINDOW_SECONDS * DAY
            self._earlier_days = self._judge(self._records()[:DAY], end)
            del self._buffer[: DAY * RECORD.itemsize]
        return WindowBatch(audio, records, deviant)

    def _records(self, last: int = 0) -> Records:
        return np.frombuffer(self._buffer[-last * RECORD.itemsize :], RECORD)

    def _dropped_seconds(self) -> float:
        return WINDOW_SECONDS * float(self.windows - len(self._buffer) // RECORD.itemsize)

    def _judge(self, records: Records, end: float) -> Finding:
        name, start = str(self.listener.source), self._dropped_seconds()
        finding = self.enrolment.finding(name, records, start, end, self.listener.damage)
        if finding.intervals:
            rpm = self.enrolment.rpm_of(records[finding.timeline > finding.threshold])
            finding = replace(finding, bands=self._bands(rpm))
        return _combined(self._earlier_days, finding) if self._earlier_days else finding

    def _bands(self, rpm: float | None) -> list[Band]:
        """Profiles are compared at the enrolled speed, and bands are named at the flight's."""
        healthy, enrolled_rpm = self.enrolment.healthy, self.enrolment.rpm
        profile = (self._deviant_sum / max(self._deviant_count, 1)).astype(np.float32)
        if self.enrolment.calibration.limits:  # a symptom adds power, whereas a codec removes it
            profile = np.maximum(profile, healthy.mean)
        speed = rpm / enrolled_rpm if rpm and enrolled_rpm else 1
        return replace(healthy, hertz=healthy.hertz * speed).deviations(profile, at_least=1)


def _combined(earlier: Finding, latest: Finding) -> Finding:
    """The worse of the latest day and the days before, with the totals of both."""

    def badness(finding: Finding) -> tuple[bool, bool, bool, float]:
        flew = finding.flight_seconds > 0
        return finding.verdict == "anomalous", flew, bool(finding.reason), finding.score or 0

    return replace(
        max(latest, earlier, key=badness),
        seconds=latest.seconds,
        flight_seconds=earlier.flight_seconds + latest.flight_seconds,
        unheard_seconds=earlier.unheard_seconds + latest.unheard_seconds,
        intervals=(earlier.intervals + latest.intervals)[-_INTERVALS_KEPT:],
        timeline=latest.timeline,
        rpm_timeline=latest.rpm_timeline,
        records=latest.records,
    )
