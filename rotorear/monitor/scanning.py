"""One recording under way: its records so far, its present state, and its finding.

A file is a stream that ends. Nothing here knows what computes the records.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rotorear.audio import MAX_HOURS, Block, Samples, Source
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import UnusableAudioError
from rotorear.lines.bands import Band, Profile
from rotorear.monitor.causes import Diagnosis, diagnose
from rotorear.monitor.finding import Event, Finding
from rotorear.monitor.gate import UNHEARD, State, States
from rotorear.monitor.listening import Listener
from rotorear.monitor.records import RECORD, Mask, Records, runs_of
from rotorear.monitor.speeds import steady_speeds
from rotorear.monitor.threshold import BRIEF, GROSS, STRETCH, Scores

if TYPE_CHECKING:
    from rotorear.monitor.monitor import Monitor

log = logging.getLogger(__name__)

NO_ROTORS = "has no running rotors"
_SHORTEST_FLIGHT = 4  # windows, unless the recording itself is too short for that
# Flight that cannot be judged matters from this many windows in a stretch, which could hide a
# fault; or from this share of it all.
_UNHEARD_WINDOWS, _UNHEARD_SHARE = STRETCH // 2 + 1, 0.25
_RECENT = 300  # windows that a stream's present state is judged from
_DAY = MAX_HOURS * 3600 // WINDOW_SECONDS  # records are summed up and dropped after this many
_INTERVALS_KEPT = 1000


class WindowBatch(NamedTuple):
    audio: Samples  # (n, samples), mono, at the model's rate
    records: Records
    deviant: Mask  # the windows that are audible and, by themselves, over the threshold


class Scan:
    """`batches` hears the recording; `change` and `finding` can be asked between them."""

    def __init__(
        self, monitor: Monitor, source: Source, blocks: Iterable[Block] | None = None
    ) -> None:
        self.monitor, self.calibration = monitor, monitor.calibration
        self.listener = Listener(source, monitor.rate, blocks)
        self._buffer = bytearray()  # one buffer: many small arrays would pin the freed audio
        self._deviant, self._weight = np.zeros(len(monitor.healthy.hertz)), 0
        self.failure = ""
        self._earlier: Finding | None = None
        self._dropped = 0
        self._said: Event | None = None

    def batches(self, size: int) -> Iterator[WindowBatch]:
        """Hear the recording to its end. Whatever goes wrong ends up in the finding."""
        try:
            for audio, clipped in self.listener.batches(size):
                records, profiles = self._measure(audio)
                records["clipped"] = clipped
                deviant = self._over(records) & self._audible(records)
                self._deviant += profiles[deviant].sum(0)
                self._weight += int(deviant.sum())
                self._buffer += records.tobytes()
                if len(self._buffer) >= (_DAY + _RECENT) * RECORD.itemsize:
                    self._drop_a_day()
                yield WindowBatch(audio, records, deviant)
        except UnusableAudioError as error:
            self.failure = error.reason
        except Exception as error:  # one recording must not end a scan of many
            log.debug("Scanning %s failed.", self.listener.source, exc_info=True)
            self.failure = f"could not be analysed ({type(error).__name__}: {error})"

    def change(self) -> Event | None:
        """The present state, if it is news. An anomaly is told again once its cause is known."""
        event, said = self._present(), self._said
        if event and (
            not said or event.state != said.state or said.cause == "unknown" != event.cause
        ):
            self._said = event
            return event
        return None

    def finding(self) -> Finding:
        """The finding on all that has been heard."""
        found = self._judge(self._records(), self.listener.seconds)
        if self.failure and found.verdict != "anomalous":
            found = replace(found, verdict="unusable", score=None, reason=self.failure)
        return replace(found, damage=str(self.listener.damage))

    def _measure(self, audio: Samples) -> tuple[Records, Profile]:
        return self.monitor.model.measure(audio)

    def _states(self, records: Records) -> States:
        return self.monitor.gate.states(records, self._over(records))

    def _over(self, records: Records) -> Mask:
        return self.calibration.window_scores(records) > self.calibration.threshold

    def _audible(self, records: Records) -> Mask:
        return self.monitor.gate.clarity(records) >= 1

    def _doubtful(self, records: Records) -> Mask:
        return self.monitor.gate.doubtful(records)

    def _records(self, last: int = 0) -> Records:
        return np.frombuffer(self._buffer[-last * RECORD.itemsize :], RECORD)

    def _assess(self, records: Records) -> tuple[States, Scores]:
        states, timeline = self._states(records), np.full(len(records), np.nan)
        if (judged := states == State.JUDGED).any():
            timeline[judged] = self.calibration.timeline(records[judged])
            doubtful = np.flatnonzero(judged)[self._doubtful(records[judged])]
            doubtful = doubtful[timeline[doubtful] <= self.calibration.threshold]
            states[doubtful], timeline[doubtful] = State.MASKED, np.nan
        return states, timeline

    def _present(self) -> Event | None:
        """The state that the latest windows show, if they agree on one."""
        if len(records := self._records(_RECENT)) < BRIEF:
            return None
        states, timeline = self._assess(records)
        windows = self._dropped + len(self._buffer) // RECORD.itemsize
        now = round(min(WINDOW_SECONDS * float(windows), self.listener.seconds), 2)
        if (states[-2:] == State.OFF).all():
            return Event(now, "no rotors")
        if not (states[-2:] == State.JUDGED).any():
            lasts = (states[-_UNHEARD_WINDOWS:] > State.JUDGED).all()
            return Event(now, "unusable", reason=UNHEARD[State(states[-1])]) if lasts else None
        # An alarm is held for a stretch, so that a fault near the limit does not make it flicker.
        records, timeline = records[-STRETCH:], timeline[-STRETCH:]
        score, rpm = float(np.nanmax(timeline)), self._rpm(records[np.isfinite(timeline)][-BRIEF:])
        if not (over := timeline > (threshold := self.calibration.threshold)).any():
            return Event(now, "healthy", score, rpm)
        early = self.calibration.limits and np.sum(states == State.JUDGED) < STRETCH
        if early and score < GROSS * threshold:  # the take-off could carry so short a median
            return None
        return Event(now, "anomalous", score, rpm, *self._diagnose(records, over)[1])

    def _judge(self, records: Records, end: float) -> Finding:
        threshold, start = self.calibration.threshold, WINDOW_SECONDS * self._dropped
        found = Finding(str(self.listener.source), "unusable", None, threshold, NO_ROTORS)
        found = replace(found, seconds=(end := round(end, 2)), records=records)
        if not len(records):
            return found
        states, timeline = self._assess(records)
        judged, unheard = states == State.JUDGED, states > State.JUDGED
        if judged.sum() < min(_SHORTEST_FLIGHT, len(records) / 2):
            return self._with_earlier(self._without_flight(found, states))
        over, lost = timeline > threshold, self.listener.damage.lost
        symptoms, diagnosis = self._diagnose(records, over if over.any() else judged)
        found = replace(
            self._with_speed(found, judged),
            verdict="healthy",
            score=float(timeline[judged].max()),
            reason="",
            flight_seconds=min(end - start, WINDOW_SECONDS * float(judged.sum())),
            symptoms=symptoms,
            unheard_seconds=WINDOW_SECONDS * float(unheard.sum()),
            timeline=timeline,
        )
        if over.any():
            intervals = [
                (float(start + a * WINDOW_SECONDS), min(end, float(start + b * WINDOW_SECONDS)))
                for a, b in runs_of(over)
            ]
            found = replace(found, verdict="anomalous", intervals=intervals, **diagnosis._asdict())
            found = replace(found, bands=self._bands(self._rpm(records[over])))
        elif not np.isfinite(timeline[judged]).all():
            found = _unusable(found, "gets no finite score")
        elif _matters(np.convolve(unheard, np.ones(STRETCH)).max(), unheard.sum(), judged.sum()):
            reason = UNHEARD[State(int(np.bincount(states[unheard]).argmax()))]
            found = _unusable(found, f"{reason} for {found.unheard_seconds:.0f} s")
        elif _matters(lost / WINDOW_SECONDS, lost / WINDOW_SECONDS, judged.sum()):
            found = _unusable(found, str(self.listener.damage))
        return self._with_earlier(found)

    def _without_flight(self, found: Finding, states: States) -> Finding:
        if np.mean(states == State.CLIPPED) > 0.25:
            return replace(found, reason=UNHEARD[State.CLIPPED])
        records, gate, foreign = found.records, self.monitor.gate, states == State.FOREIGN
        if foreign.mean() > 0.5:
            other, speeds = self._with_speed(found, foreign), records["rpm"][foreign]
            if other.rpm and np.mean(abs(np.log(speeds / other.rpm)) < gate.speed_step) > 0.75:
                reason = f"{NO_ROTORS} near the enrolled {self.monitor.rpm:,.0f} RPM"
                return replace(other, reason=reason)
            return found
        faint = gate.faint_rotors(records)
        if faint.sum() >= max(_SHORTEST_FLIGHT, 0.75 * len(records)):
            return replace(
                self._with_speed(found, faint),
                reason=UNHEARD[State.MASKED],
                unheard_seconds=WINDOW_SECONDS * float(faint.sum()),
            )
        return found

    def _with_speed(self, found: Finding, heard: Mask) -> Finding:
        speeds = np.full(len(heard), np.nan)
        for start, stop in runs_of(heard) if self.monitor.rpm else ():
            speeds[start:stop] = steady_speeds(found.records[start:stop])
        return replace(found, rpm=self._rpm(found.records[heard]), rpm_timeline=speeds)

    def _rpm(self, records: Records) -> float | None:
        return float(np.median(steady_speeds(records)).round()) if self.monitor.rpm else None

    def _diagnose(self, records: Records, chosen: Mask) -> tuple[dict[str, float], Diagnosis]:
        """From the chosen windows; of an alarm, from those that are over by themselves."""
        alarm = chosen & self._over(records)
        own = records[alarm if 2 * alarm.sum() >= chosen.sum() else chosen]
        limits = self.monitor.limits
        symptoms = {name: round(float(np.median(own[name])), 2) for name in limits}
        return symptoms, diagnose(symptoms, limits)

    def _bands(self, rpm: float | None) -> list[Band]:
        """Profiles are compared at the enrolled speed, and bands are named at the flight's."""
        profile = (self._deviant / max(self._weight, 1)).astype(np.float32)
        if self.calibration.limits:  # symptoms are what a fault adds; a codec takes away
            profile = np.maximum(profile, self.monitor.healthy.mean)
        speed = rpm / self.monitor.rpm if rpm and self.monitor.rpm else 1
        healthy = replace(self.monitor.healthy, hertz=self.monitor.healthy.hertz * speed)
        return healthy.deviations(profile, at_least=1)

    def _drop_a_day(self) -> None:
        end = WINDOW_SECONDS * float(self._dropped + _DAY)
        self._earlier = self._judge(self._records()[:_DAY], end)
        del self._buffer[: _DAY * RECORD.itemsize]
        self._dropped += _DAY

    def _with_earlier(self, latest: Finding) -> Finding:
        """The worse of the latest day and the days before, with the totals of both."""
        if (earlier := self._earlier) is None:
            return latest
        worse = max(
            (latest, earlier),
            key=lambda f: (
                f.verdict == "anomalous",
                f.flight_seconds > 0,
                bool(f.reason),
                f.score or 0,
            ),
        )
        return replace(
            worse,
            seconds=latest.seconds,
            flight_seconds=earlier.flight_seconds + latest.flight_seconds,
            unheard_seconds=earlier.unheard_seconds + latest.unheard_seconds,
            intervals=(earlier.intervals + latest.intervals)[-_INTERVALS_KEPT:],
            timeline=latest.timeline,
            rpm_timeline=latest.rpm_timeline,
            records=latest.records,
        )


def _matters(together: float, unheard: float, judged: float) -> bool:
    share = unheard / (unheard + judged)
    return bool(together >= _UNHEARD_WINDOWS or (unheard >= BRIEF and share > _UNHEARD_SHARE))


def _unusable(found: Finding, reason: str) -> Finding:
    return replace(found, verdict="unusable", score=None, reason=reason)
