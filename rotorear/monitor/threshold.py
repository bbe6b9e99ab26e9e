"""From window scores to a recording's score, and from healthy recordings to a threshold.

Both rest on one cautious model: beyond what was seen, healthy scores get e times rarer with each
further `spread`, the standard deviation of healthy windows that the detector had not heard.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]

STRETCH = 7  # windows; a median over these passes over anything that touches up to three


@dataclass(frozen=True)
class Calibration:
    """A threshold, and how much stands behind it."""

    threshold: float
    false_alarm_rate: float
    spread: float
    recordings: int
    seconds: float  # of steady flight
    held_out: dict[str, float]  # each recording's score from a detector that had not heard it

    @property
    def recordings_needed(self) -> int:
        """How many recordings it takes to measure the rate, instead of extrapolating to it."""
        return math.ceil(1 / self.false_alarm_rate - 1e-9) - 1

    @property
    def rate_bound(self) -> float:
        """A false-alarm rate that the held-out recordings rule out exceeding, at 95% confidence."""
        from scipy.special import betaincinv  # a scan has no use for it

        n = self.recordings
        above = max(0, n - _rank(n, self.false_alarm_rate))
        return float(betaincinv(above + 1, n - above, 0.95))


def robust_std(scores: Scores) -> float:
    """A standard deviation from the median deviation, which outliers do not inflate."""
    return 1.4826 * float(np.median(abs(scores - np.median(scores))))


def sustained(scores: Scores) -> Scores:
    """For each window, the median of the stretch around it."""
    if len(scores) <= STRETCH:
        return np.full(len(scores), np.median(scores))
    medians = np.median(np.lib.stride_tricks.sliding_window_view(scores, STRETCH), axis=1)
    return np.asarray(np.pad(medians, STRETCH // 2, "edge"))


def timeline(scores: Scores, spread: float) -> Scores:
    """Sustained scores on a scale that does not favour any length of recording.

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
    """The conformal quantile of held-out scores, extrapolated if there are too few recordings."""
    ordered, rank = sorted(held_out), _rank(recordings, rate)
    if rank <= recordings == len(ordered):
        return ordered[rank - 1]
    return ordered[-1] + spread * max(0.0, -math.log((recordings + 1) * rate))


def _rank(recordings: int, rate: float) -> int:
    return math.ceil((recordings + 1) * (1 - rate) - 1e-9)
