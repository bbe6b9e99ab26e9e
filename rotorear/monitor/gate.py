"""Which windows can be judged, which hold no flight, and which hold one that cannot be heard."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from rotorear.monitor.records import Mask, Records, runs_of
from rotorear.monitor.threshold import sustained

States = NDArray[np.int8]


class State(IntEnum):
    OFF = 0  # the rotors stand or idle
    JUDGED = 1
    CLIPPED = 2
    MASKED = 3
    SILENT = 4
    FOREIGN = 5


UNHEARD = {
    State.CLIPPED: "is badly clipped",
    State.MASKED: "is drowned in other sound",
    State.SILENT: "drops out",
    State.FOREIGN: "is far from the enrolled speed",
}


@dataclass(frozen=True)
class Gate:
    """The rules, which are saved with an enrolment."""

    propellers: bool  # else it is a bare motor, which has no lines to go by
    shortest_run: int = 3  # windows
    faint: float = 0.75  # of the clarity that is needed
    clear: float = 2.0
    burst_db: float = 8
    speed_step: float = 0.2  # the rotors of one drone lie this close; the peaks of noise do not
    steady_step: float = 0.02  # noise does not hold one speed this closely
    resemblance: float = 0.4
    heard_share: float = 0.65  # of a sound whose lines are faint
    likeness: float = 0.35
    mains_share: float = 0.85
    idle_db: float = 12
    stopped_db: float = 6
    silence_db: float = -120
    clipped_share: float = 0.05  # a pure tone alone spends 3% of its time at its extremes

    def states(self, records: Records, over: Mask) -> States:
        """`over` marks the windows that would be anomalous if they were judged."""
        clipped, level = records["clipped"] >= self.clipped_share, records["level"]
        heard = self._heard(records, over) & ~clipped
        states = np.where(records["foreign"] > 0, State.FOREIGN, State.MASKED).astype(np.int8)
        states[clipped] = State.CLIPPED
        if not heard.any() or self._by_chance(records, heard):
            return np.where(states == State.MASKED, State.OFF, states).astype(np.int8)
        # At half its speed, a rotor has the lines of an unbalanced one; but it is far quieter.
        flying = heard & ~over if (heard & ~over).any() else heard
        flying_level = np.median(level[flying])
        idle = level <= flying_level - self.idle_db
        heard &= ~(idle & over)
        # Noise can only add to the rotors' lines. Where less is left than those, they have stopped.
        lines = records["peak"] if self.propellers else level
        stopped = (lines < np.median(lines[flying]) - self.stopped_db) & (level < flying_level + 3)
        states[(stopped & ~clipped) | idle] = State.OFF
        first, last = np.flatnonzero(heard)[[0, -1]]
        states[first:last][level[first:last] < self.silence_db] = State.SILENT
        states[heard] = State.JUDGED
        return states

    def doubtful(self, records: Records) -> Mask:
        """Of judged windows, those that may show a fault, but not health: in a burst of noise, or
        with the lines of some other machine."""
        loud = records["level"] > np.percentile(records["level"], 25) + self.burst_db
        burst = loud & (records["clarity"] < self.clear)
        return np.asarray((burst | self._unlike(records)) & self.propellers)

    def faint_rotors(self, records: Records) -> Mask:
        """Windows that may be too faint to judge, but whose lines are the drone's at one speed."""
        steady = abs(np.log(records["rpm"] / sustained(records["rpm"]))) < self.steady_step
        lines = sustained(records["clarity"]) >= self.faint
        own = ~self._unlike(records) & (records["mains"] < self.mains_share)
        return np.asarray(steady & lines & own & self.propellers)

    def clarity(self, records: Records) -> NDArray[np.float32]:
        """From 1 up, a window by itself sounds like running rotors."""
        return records["clarity"] if self.propellers else records["likeness"] / self.likeness

    def _unlike(self, records: Records) -> Mask:
        return sustained(records["resemblance"]) < self.resemblance

    def _by_chance(self, records: Records, heard: Mask) -> bool:
        """Faint lines that come and go while the sound stays are a background's tones."""
        level, clarity = (np.median(records[name][heard]) for name in ("level", "clarity"))
        as_loud = (abs(records["level"] - level) < 3) & (records["clipped"] < self.clipped_share)
        seldom = np.sum(heard & as_loud) < self.heard_share * as_loud.sum()
        return bool(self.propellers and clarity < self.clear and seldom)

    def _heard(self, records: Records, over: Mask) -> Mask:
        clarity = self.clarity(records)
        heard = clarity >= self.faint
        if self.propellers:
            heard &= abs(np.log(records["rpm"] / sustained(records["rpm"], 5))) < self.speed_step
            heard &= ~over | (records["mains"] < self.mains_share)
        heard[1:-1] |= heard[:-2] & heard[2:]  # a knock or a gust does not stop the rotors
        for start, stop in runs_of(heard):
            lasts = stop - start >= min(self.shortest_run, len(heard) / 2)
            # Faint windows count among clear ones, but a clear flight vouches for no faint minute.
            heard[start:stop] = lasts & (sustained(clarity[start:stop]) >= 1)
        return np.asarray(heard & (records["level"] > self.silence_db))
