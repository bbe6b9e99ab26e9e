"""Step 2 of a scan: which windows can be judged, and why the others cannot.

Each rule is a function that picks windows out. `GATE` lists them in the order that they apply.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rotorear.monitor.records import Mask, Records, Scores, rolling_median, runs_of
from rotorear.monitor.rules import Rules

States = NDArray[np.int8]
# What picks windows out, the state that those get, and whether it needs propellers.
Rule = tuple[Callable[["Windows"], Mask], "State", bool]


class State(IntEnum):
    OFF = 0  # the rotors stand or idle
    JUDGED = 1
    CLIPPED = 2  # from here on, it may be flight, but it cannot be judged
    DROWNED = 3
    SILENT = 4
    OTHER_SPEED = 5
    UNLIKE = 6


REASONS = {
    State.OFF: "has no running rotors",
    State.CLIPPED: "is badly clipped",
    State.DROWNED: "is drowned in other sound",
    State.SILENT: "drops out",
    State.OTHER_SPEED: "is far from the enrolled speed",
    State.UNLIKE: "does not sound like the enrolled drone",
}


@dataclass
class Windows:
    """A recording's windows, as the rules see them."""

    records: Records
    over: Mask  # those that are over the threshold by themselves
    rules: Rules
    rpm: float | None  # as enrolled

    def __post_init__(self) -> None:
        self.states: States = np.full(len(self.records), State.JUDGED, np.int8)

    def apply(self, rules: Sequence[Rule], among: Mask | bool = True) -> States:
        """A later rule overrules an earlier one."""
        for picks, state, needs_propellers in rules:
            if not (needs_propellers and self.rules.bare_motor):
                self.states[picks(self) & among] = state
        return self.states

    @property
    def judged(self) -> Mask:
        return np.asarray(self.states == State.JUDGED)

    @property
    def snr(self) -> Scores:
        """The line SNR, scaled so that running rotors give 1 or more."""
        records, rules = self.records, self.rules
        if not rules.bare_motor:
            return records["line_snr"]
        whines = records["whine"] >= rules.whine_db
        return np.asarray(whines * records["envelope_similarity"] / rules.min_envelope_similarity)

    @cached_property
    def similarity(self) -> Scores:
        """To the enrolled drone: of the window, or of the best stretch that it is part of."""
        means = np.pad(self.records["mean_similarity"], (0, self.rules.stretch - 1))
        stretches = sliding_window_view(means, self.rules.stretch).max(1)
        return np.asarray(np.maximum(stretches, self.median("similarity")))

    @cached_property
    def depth(self) -> Scores:
        """From 0 to 1, how far the lines can be relied on: in noise they are shallow."""
        return np.minimum(self.median("line_depth") / self.rules.deep_lines_db, 1)

    def median(self, name: str) -> Scores:
        return rolling_median(self.records[name], self.rules.stretch)

    def in_flight(self, name: str) -> float:
        """A figure's median over the judged windows: without the faulty ones, if any are left."""
        healthy = self.judged & ~self.over
        chosen = healthy if healthy.any() else self.judged
        return float(np.median(self.records[name][chosen])) if chosen.any() else np.nan


def faint_lines(windows: Windows) -> Mask:
    """Keep faint windows only where the rolling median of the line SNR is at least 1."""
    heard = windows.snr >= windows.rules.faint_snr
    heard[1:-1] |= heard[:-2] & heard[2:]  # a knock or a gust does not stop the rotors
    for start, stop in runs_of(heard):
        heard[start:stop] = rolling_median(windows.snr[start:stop], windows.rules.stretch) >= 1
    return ~heard


def mains_hum(windows: Windows) -> Mask:
    """Hum at 100 or 120 Hz passes for the shaft line of an unbalanced propeller."""
    return windows.over & (windows.records["mains_share"] >= windows.rules.max_mains_share)


def impulsive(windows: Windows) -> Mask:
    """Rotors sound all the time. Knocks and keys ring at one pitch too, but between pauses."""
    return np.asarray(windows.median("rattle") > windows.rules.max_crest_db)


def other_machine(windows: Windows) -> Mask:
    """The lines fit the enrolled ones worse than any fault would leave them."""
    return np.asarray(windows.median("speed_fit") < windows.rules.min_speed_fit * windows.depth)


def other_speed(windows: Windows) -> Mask:
    """The enrolled lines fit well, and better, at another speed than the tachometer's."""
    records, rules = windows.records, windows.rules
    length = 2 * rules.brief - 1  # so that it holds for anything long enough to raise an alarm
    gain = rolling_median(records["best_fit"] - records["speed_fit"], length)
    fits = rolling_median(records["best_fit"], length) >= rules.other_speed_fit
    return np.asarray(fits & (gain * windows.depth > rules.other_speed_gain))


def out_of_range(windows: Windows) -> Mask:
    """Symptoms are measured only within the range in which the tachometer follows the rotors."""
    ratio = windows.records["rpm"] / (windows.rpm or np.nan)
    is_drone = windows.judged | (windows.records["speed_fit"] > windows.rules.sure_speed_fit)
    return np.asarray(is_drone & (abs(np.log(ratio)) > windows.rules.speed_range))


def passing_tones(windows: Windows) -> Mask:
    """Faint lines that come and go at a constant level belong to the background."""
    rules, judged, level = windows.rules, windows.judged, windows.records["level"]
    if not judged.any() or np.median(windows.snr[judged]) >= rules.clear_snr:
        return np.zeros_like(judged)
    as_loud = abs(level - np.median(level[judged])) < rules.as_loud_db
    as_loud &= windows.states != State.CLIPPED
    return np.asarray(judged & (np.sum(judged & as_loud) < rules.heard_share * as_loud.sum()))


def clipped(windows: Windows) -> Mask:
    return np.asarray(windows.records["clipped"] >= windows.rules.clipped_share)


def idling(windows: Windows) -> Mask:
    """Far quieter than the flight, or slower and somewhat quieter: on the ground."""
    records, rules = windows.records, windows.rules
    drop = windows.in_flight("level") - records["level"]
    slower = (windows.states == State.OTHER_SPEED) & (records["best_rpm"] < (windows.rpm or np.inf))
    quiet = drop >= np.where(slower, rules.as_loud_db, rules.idle_db)
    return np.asarray(quiet & (windows.over | ~windows.judged))


def stopped(windows: Windows) -> Mask:
    """Noise cannot lower the blade-pass band. Where that has fallen, the rotors have stopped."""
    records, rules = windows.records, windows.rules
    lines = "level" if rules.bare_motor else "blade_pass_level"
    gone = records[lines] < windows.in_flight(lines) - rules.stopped_db
    no_louder = records["level"] < windows.in_flight("level") + rules.as_loud_db
    return np.asarray(gone & no_louder & np.isin(windows.states, (State.DROWNED, State.UNLIKE)))


def no_flight(windows: Windows) -> Mask:
    """Where nothing is judged, noise with no trace of the drone is not a drowned flight."""
    rules = windows.rules
    unknown = windows.median("speed_fit") < rules.min_speed_fit
    unknown |= (windows.similarity < rules.min_similarity) & (windows.snr < rules.faint_snr)
    return np.asarray((windows.states == State.DROWNED) & unknown & ~windows.judged.any())


def machine_instead(windows: Windows) -> Mask:
    """Where nothing is judged, steady lines are reported as another machine's."""
    lines = windows.median("line_depth") > windows.rules.machine_lines_db
    return np.asarray((windows.states == State.OFF) & lines & ~windows.judged.any())


def dropout(windows: Windows) -> Mask:
    """Digital silence that breaks into a flight: a recorder that dies is not a landing."""
    silent = windows.records["level"] < windows.rules.silence_db
    for start, stop in runs_of(silent):  # the window before it may be half silent
        silent[start:stop] = (windows.states[max(0, start - 2) : start] != State.OFF).any()
    return np.asarray(silent & windows.judged.any())


def noise_burst(windows: Windows) -> Mask:
    """Much louder than the rest of the flight, with lines that are not clear."""
    level, rules = windows.records["level"], windows.rules
    loud = level > np.percentile(level[windows.judged], 25) + rules.burst_db
    return np.asarray(loud & (windows.snr < rules.clear_snr))


def unrecognised(windows: Windows) -> Mask:
    """The lines are not recognisably this drone's."""
    return windows.similarity < windows.rules.min_similarity


def masked_by_noise(windows: Windows) -> Mask:
    """Noise lowers the similarity. Unclear lines that fit the drone's speed may yet be its own."""
    fits = windows.median("speed_fit") >= windows.rules.other_speed_fit
    return np.asarray(unrecognised(windows) & fits & (windows.snr < windows.rules.clear_snr))


def doubled_speed(windows: Windows) -> Mask:
    """An unbalanced propeller at twice the speed has its shaft line on the blade-pass line."""
    return np.asarray(windows.median("octave_above") > windows.rules.max_octave_above)


ALWAYS, PROPELLERS = False, True  # a rule of the second kind does not apply to a bare motor
GATE: list[Rule] = [
    (faint_lines, State.DROWNED, ALWAYS),
    (mains_hum, State.DROWNED, ALWAYS),
    (impulsive, State.DROWNED, PROPELLERS),
    (other_machine, State.UNLIKE, PROPELLERS),
    (other_speed, State.OTHER_SPEED, PROPELLERS),
    (out_of_range, State.OTHER_SPEED, ALWAYS),
    (clipped, State.CLIPPED, ALWAYS),
    (passing_tones, State.DROWNED, PROPELLERS),
    (idling, State.OFF, ALWAYS),
    (stopped, State.OFF, ALWAYS),
    (no_flight, State.OFF, ALWAYS),
    (machine_instead, State.UNLIKE, ALWAYS),
    (dropout, State.SILENT, ALWAYS),
]
# Health needs more evidence than an alarm: these apply after scoring, to windows that raise none.
GATE_OF_HEALTH: list[Rule] = [
    (noise_burst, State.DROWNED, PROPELLERS),
    (unrecognised, State.UNLIKE, ALWAYS),
    (masked_by_noise, State.DROWNED, PROPELLERS),
    (doubled_speed, State.UNLIKE, PROPELLERS),
]
