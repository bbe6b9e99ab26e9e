"""From window scores to a recording's score, and from healthy recordings to a threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rotorear.config import DEFAULT_FALSE_ALARM_RATE
from rotorear.monitor.records import Records

Scores = NDArray[np.float64]

STRETCH = 7  # windows; a median over these passes over anything that touches up to three
BRIEF, GROSS = 3, 1.4  # a symptom that is this many times its limit need last only these windows


@dataclass(frozen=True)
class Calibration:
    """A threshold, and how much stands behind it."""

    threshold: float
    false_alarm_rate: float
    spread: float  # of a named detector's held-out windows
    recordings: int
    seconds: float  # of steady flight
    held_out: dict[str, float]  # each recording's score from a detector that had not heard it
    # What each symptom scores 1 at. Empty if a named detector's score is judged instead.
    limits: dict[str, float] = field(default_factory=dict)

    @property
    def recordings_needed(self) -> int:
        """How many recordings it takes to measure the rate, instead of extrapolating to it."""
        return math.ceil(1 / self.false_alarm_rate - 1e-9) - 1

    @property
    def rate_bound(self) -> float:
        """A false-alarm rate that the held-out recordings rule out exceeding, at 95% confidence.

        It holds only for recordings drawn as those were, which another day's are not.
        """
        from scipy.special import betaincinv  # a scan has no use for it

        above = sum(score > self.threshold for score in self.held_out.values())
        below = self.recordings - above
        return float(betaincinv(above + 1, below, 0.95)) if below > 0 else 1.0

    def window_scores(self, records: Records) -> Scores:
        """Each window's own score."""
        ratios = [records[name] / limit for name, limit in self.limits.items()]
        return np.asarray(np.max(ratios or [records["score"]], axis=0), float)

    def timeline(self, records: Records) -> Scores:
        """The score through time, over consecutive windows that are judged."""
        if not self.limits:
            return timeline(records["score"].astype(float), self.spread)
        scores = [lasting(records[name]) / limit for name, limit in self.limits.items()]
        return np.asarray(np.max(scores, axis=0), float).round(3)


def robust_std(scores: Scores) -> float:
    """A standard deviation from the median deviation, which outliers do not inflate."""
    return 1.4826 * float(np.median(abs(scores - np.median(scores))))


def sustained(scores: NDArray[np.floating[Any]], stretch: int = STRETCH) -> Scores:
    """For each window, the median of the stretch around it."""
    if len(scores) <= stretch:
        return np.full(len(scores), np.median(scores))
    medians = np.median(sliding_window_view(scores, stretch), axis=1)
    return np.asarray(np.pad(medians, stretch // 2, "edge"))


def lasting(symptom: Scores) -> Scores:
    """A symptom where it is sustained, or is gross for a few windows on end."""
    if len(symptom) < BRIEF:
        return sustained(symptom)
    least = np.pad(sliding_window_view(symptom, BRIEF).min(1), BRIEF - 1)
    return np.asarray(
        np.maximum(sustained(symptom), sliding_window_view(least, BRIEF).max(1) / GROSS)
    )


def timeline(scores: Scores, spread: float) -> Scores:
    """A detector's sustained scores, on a scale that does not favour any length of recording.

    A long recording has more chances of a high stretch, and a very short one has a less steady
    median; each gets an allowance for that. What lasts for most of the recording needs none.
    """
    windows, local = len(scores), sustained(scores)
    if windows < STRETCH:
        return local - 2 * spread * (1 / math.sqrt(windows) - 1 / math.sqrt(STRETCH))
    allowance = 0.5 * spread * math.log(windows / STRETCH)  # medians vary half as much as windows
    return np.asarray(np.maximum(local - allowance, np.minimum(local, np.median(local))))


def choose_threshold(
    held_out: Sequence[float], recordings: int, rate: float, spread: float
) -> float:
    """The conformal quantile of a detector's held-out scores. If there are too few recordings,
    healthy scores are taken to get e times rarer with each further `spread`."""
    ordered, rank = sorted(held_out), _rank(recordings, rate)
    if rank <= recordings == len(ordered):
        return ordered[rank - 1]
    return ordered[-1] + spread * max(0.0, -math.log((recordings + 1) * rate))


def symptom_threshold(rate: float) -> float:
    """1 at the default rate, and from there along a Gaussian tail."""
    return round(math.sqrt(math.log(rate) / math.log(DEFAULT_FALSE_ALARM_RATE)), 3)


def choose_limit(held_out: Sequence[float], rate: float, size: float) -> float:
    """A symptom's physical `size`, unless the held-out recordings show more of it when healthy.

    Where they are too few for the conformal quantile, one odd recording must not blunt the rest.
    """
    rank = _rank(len(held_out), rate)
    seen = sorted(held_out)[rank - 1] if rank <= len(held_out) else np.quantile(held_out, 0.75)
    return max(size, float(seen) / symptom_threshold(rate))


def _rank(recordings: int, rate: float) -> int:
    return math.ceil((recordings + 1) * (1 - rate) - 1e-9)
