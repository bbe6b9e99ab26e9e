"""Step 4 of a scan: from gated and scored windows to a finding, or to a stream's present state."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rotorear.audio import Damage
from rotorear.config import WINDOW_SECONDS
from rotorear.monitor import gate
from rotorear.monitor.causes import Diagnosis, diagnose
from rotorear.monitor.finding import Event, Finding
from rotorear.monitor.gate import REASONS, State, States, Windows
from rotorear.monitor.records import Mask, Records, Scores, rolling_median, runs_of
from rotorear.monitor.rules import Rules
from rotorear.monitor.threshold import Calibration


@dataclass(frozen=True)
class Judge:
    """What an enrolment judges records by. It does not matter what measured them."""

    calibration: Calibration
    rules: Rules
    rpm: float | None  # as enrolled; None if no blade-pass lines were heard
    limits: dict[str, float]  # from which each symptom is named as a cause

    def windows(self, records: Records) -> Windows:
        over = self.calibration.window_scores(records) > self.calibration.threshold
        return Windows(records, over, self.rules, self.rpm)

    def assess(self, records: Records) -> tuple[States, Scores]:
        """Each window's state, and the score through time: NaN where it is not judged."""
        windows, timeline = self.windows(records), np.full(len(records), np.nan)
        windows.apply(gate.GATE)
        if (judged := windows.judged).any():
            timeline[judged] = self.calibration.timeline(records[judged], self.rules)
            windows.apply(gate.GATE_OF_HEALTH, among=timeline <= self.calibration.threshold)
        return windows.states, np.where(windows.judged, timeline, np.nan)

    def present(self, records: Records, seconds: float) -> Event | None:
        """The state that the latest windows show, if they agree on one."""
        rules, threshold = self.rules, self.calibration.threshold
        if len(records) < rules.brief:
            return None
        states, timeline = self.assess(records)
        if (states[-2:] == State.OFF).all():
            return Event(seconds, "no rotors")
        if not (states[-2:] == State.JUDGED).any():
            lasts = (states[-rules.max_unheard - 1 :] > State.JUDGED).all()
            return Event(seconds, "unusable", reason=REASONS[State(states[-1])]) if lasts else None
        # An alarm is held for a stretch, so that a fault near the limit does not make it flicker.
        records, timeline = records[-rules.stretch :], timeline[-rules.stretch :]
        score, alarm = float(np.nanmax(timeline)), timeline > threshold
        rpm = self.rpm_of(records[np.isfinite(timeline)][-rules.brief :])
        if not alarm.any():
            return Event(seconds, "healthy", score, rpm)
        early = self.calibration.limits and np.sum(states == State.JUDGED) < rules.stretch
        if early and score < rules.gross * threshold:  # the take-off may dominate so short a median
            return None
        return Event(seconds, "anomalous", score, rpm, *self._diagnose(records, alarm)[1])

    def finding(
        self, name: str, records: Records, start: float, end: float, damage: Damage
    ) -> Finding:
        """On the records of the seconds from `start` to `end`."""
        threshold = self.calibration.threshold
        reason = REASONS[State.OFF]
        finding = Finding(name, "unusable", None, threshold, reason, end, records=records)
        if not len(records):
            return finding
        states, timeline = self.assess(records)
        judged, alarm = states == State.JUDGED, timeline > threshold
        if judged.sum() < min(self.rules.shortest_flight, len(records) / 2):
            return self._without_flight(finding, states)
        symptoms, diagnosis = self._diagnose(records, alarm if alarm.any() else judged)
        finding = replace(
            self._with_speed(finding, judged),
            reason="",
            flight_seconds=min(end - start, WINDOW_SECONDS * float(judged.sum())),
            symptoms=symptoms,
            unheard_seconds=WINDOW_SECONDS * float(np.sum(states > State.JUDGED)),
            timeline=timeline,
        )
        score = float(timeline[judged].max())
        if alarm.any():
            edges = np.minimum(end, start + WINDOW_SECONDS * np.array(runs_of(alarm), float))
            finding = replace(finding, verdict="anomalous", score=score, **diagnosis._asdict())
            return replace(finding, intervals=[*map(tuple, edges.tolist())])
        if reason := self._why_not_healthy(finding, states, damage):
            return replace(finding, reason=reason)
        return replace(finding, verdict="healthy", score=score)

    def rpm_of(self, records: Records) -> float | None:
        return float(np.median(steady_speeds(records, self.rules)).round()) if self.rpm else None

    def _why_not_healthy(self, finding: Finding, states: States, damage: Damage) -> str:
        """For a flight without an alarm. Empty if all of it was heard."""
        rules, judged, unheard = self.rules, states == State.JUDGED, states > State.JUDGED

        def could_hide_fault(in_one_stretch: float, in_all: float) -> bool:
            large_share = in_all > rules.max_unheard_share * (in_all + judged.sum())
            too_long = in_one_stretch >= rules.max_unheard + 1
            return bool(too_long or (in_all >= rules.brief and large_share))

        if could_hide_fault(lost := damage.lost / WINDOW_SECONDS, lost):
            return str(damage)
        if not np.isfinite(finding.timeline[judged]).all():
            return "gets no finite score"
        in_one_stretch = np.convolve(unheard, np.ones(rules.stretch)).max()
        if could_hide_fault(in_one_stretch, int(unheard.sum())) or states[-1] == State.SILENT:
            state = State(int(np.bincount(states[unheard]).argmax()))
            return f"{REASONS[state]} for {finding.unheard_seconds:.0f} s"
        # Nothing follows the last windows, to show whether they are a knock or a fault.
        ending = self.calibration.window_scores(finding.records[judged][-rules.ending :])
        if self.calibration.limits and ending.min() > rules.gross * finding.threshold:
            seconds = WINDOW_SECONDS * rules.ending
            return f"sounds faulty in its last {seconds} s, too few to be sure"
        return ""

    def _without_flight(self, finding: Finding, states: States) -> Finding:
        """The reason is the commonest state, if it is more than a passing one."""
        counts = np.bincount(states[states > State.JUDGED], minlength=1)
        if counts.sum() <= self.rules.max_unheard_share * len(states):
            return finding
        state = State(int(counts.argmax()))
        finding, chosen = replace(finding, reason=REASONS[state]), states == state
        if state == State.DROWNED:
            seconds = WINDOW_SECONDS * float(chosen.sum())
            return replace(self._with_speed(finding, chosen), unheard_seconds=seconds)
        if state == State.OTHER_SPEED and self.rpm:
            speeds = np.where(chosen, finding.records["best_rpm"].astype(float), np.nan)
            reason = f"{finding.reason} of {self.rpm:,.0f} RPM"
            if np.median(finding.records["best_fit"][chosen]) < self.rules.sure_speed_fit:
                reason = f"{REASONS[State.UNLIKE]}, unless it {reason}"
            rpm = float(np.nanmedian(speeds).round())
            return replace(finding, reason=reason, rpm=rpm, rpm_timeline=speeds)
        return finding

    def _with_speed(self, finding: Finding, heard: Mask) -> Finding:
        speeds = np.full(len(heard), np.nan)
        for start, stop in runs_of(heard) if self.rpm else ():
            speeds[start:stop] = steady_speeds(finding.records[start:stop], self.rules)
        return replace(finding, rpm=self.rpm_of(finding.records[heard]), rpm_timeline=speeds)

    def _diagnose(self, records: Records, chosen: Mask) -> tuple[dict[str, float], Diagnosis]:
        """From the chosen windows; of an alarm, from those that are over by themselves."""
        over = chosen & self.windows(records).over
        records = records[over if 2 * over.sum() >= chosen.sum() else chosen]
        symptoms = {name: round(float(np.median(records[name])), 2) for name in self.limits}
        return symptoms, diagnose(symptoms, self.limits, self.rules)


def steady_speeds(records: Records, rules: Rules) -> Scores:
    """The rotors' mean speed through time, without the windows' misreadings.

    The loudest rotor's speed is reliable in noise, but the mean's offset from it is not. Nearby
    windows with the same loudest speed are of one manoeuvre, so they vote on that offset.
    """
    loudest, reach = np.log(records["loudest_rpm"], dtype=float), rules.stretch
    offset = np.log(records["rpm"]) - loudest
    neighbours, offsets = (
        sliding_window_view(np.pad(x, reach), 2 * reach + 1) for x in (loudest, offset)
    )
    weights = np.exp(-(((neighbours - loudest[:, None]) / rules.manoeuvre_step) ** 4))
    most, voted = np.zeros_like(offset), offset
    for candidate in offsets.T:
        votes = weights * np.exp(-(((offsets - candidate[:, None]) / rules.same_speed) ** 2) / 2)
        mean = (votes * offsets).sum(1) / (votes.sum(1) + 1e-30)
        most, voted = np.maximum(most, votes.sum(1)), np.where(votes.sum(1) > most, mean, voted)
    offset = np.where(abs(voted - offset) < rules.manoeuvre_step, offset, voted)
    return rolling_median(np.exp(loudest + offset), rules.brief)
