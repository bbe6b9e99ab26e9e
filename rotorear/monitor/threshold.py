"""Step 3 of a scan: from windows' figures to a score through time, and the threshold for it."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rotorear.config import DEFAULT_FALSE_ALARM_RATE
from rotorear.monitor.records import Records, Scores, rolling_median
from rotorear.monitor.rules import Rules


@dataclass(frozen=True)
class Calibration:
    """A threshold, and how much stands behind it. A log knows a model by a digest of these."""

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
        """Each window's score by itself."""
        ratios = [records[name] / limit for name, limit in self.limits.items()]
        return np.asarray(np.max(ratios or [records["score"]], axis=0), float)

    def timeline(self, records: Records, rules: Rules) -> Scores:
        """The score through time, over consecutive windows that are judged."""
        if not self.limits:
            return detector_timeline(records["score"], self.spread, rules.stretch)
        scores = [sustained(records[name], rules) / limit for name, limit in self.limits.items()]
        return np.asarray(np.max(scores, axis=0), float).round(3)


def sustained(symptom: Scores, rules: Rules) -> Scores:
    """A symptom's rolling median or, where it is gross for a few windows on end, its size there."""
    median = rolling_median(symptom, rules.stretch)
    if len(symptom) < rules.brief:
        return median
    least = np.pad(sliding_window_view(symptom, rules.brief).min(1), rules.brief - 1)
    brief = sliding_window_view(least, rules.brief).max(1)
    return np.asarray(np.maximum(median, brief / rules.gross))


def detector_timeline(scores: Scores, spread: float, stretch: int) -> Scores:
    """A detector's rolling median, on a scale that does not favour any length of recording.

    A long recording has more chances of a high stretch, and a very short one has a less steady
    median; each gets an allowance for that. What lasts for most of the recording needs none.
    """
    windows, local = len(scores), rolling_median(scores, stretch)
    if windows < stretch:
        return local - 2 * spread * (1 / math.sqrt(windows) - 1 / math.sqrt(stretch))
    allowance = 0.5 * spread * math.log(windows / stretch)  # medians vary half as much as windows
    return np.asarray(np.maximum(local - allowance, np.minimum(local, np.median(local))))


def calibrate_symptoms(
    draft: Calibration, held_out: dict[str, Records], sizes: dict[str, float], rules: Rules
) -> Calibration:
    """A limit is the symptom's physical size, unless held-out recordings show more when healthy."""
    rate, limits = draft.false_alarm_rate, {}
    # It is 1 at the default rate, and moves from there along a Gaussian tail.
    threshold = round(math.sqrt(math.log(rate) / math.log(DEFAULT_FALSE_ALARM_RATE)), 3)
    for name in (name for name, size in sizes.items() if math.isfinite(size)):
        peaks = sorted(sustained(records[name], rules).max() for records in held_out.values())
        lower, upper = np.quantile(peaks, [0.25, 0.75])
        # With too few for the conformal quantile, the upper quartile ignores one odd recording.
        size, rank = sizes[name], _conformal_rank(len(peaks), rate)
        healthy: float = peaks[rank - 1] if rank <= len(peaks) else upper
        if name == "imbalance":  # a few recordings may all be from a well-balanced day
            size *= 1 + rules.imbalance_margin / draft.recordings
        elif name == "off_speed" and peaks[0] >= size:  # no manoeuvre was flown twice
            healthy = 0
        elif name == "off_speed":  # where manoeuvres vary, the next may lie further out
            fence = upper + rules.pattern_fence * (upper - lower) / max(1, len(peaks) - 2)
            healthy = max(healthy, fence)
        limits[name] = max(size, float(healthy) / threshold)
    calibration = replace(draft, threshold=threshold, limits=limits)
    return replace(calibration, held_out=_peaks(calibration, held_out, rules))


def calibrate_detector(
    draft: Calibration, held_out: dict[str, Records], rules: Rules
) -> Calibration:
    """The threshold is the conformal quantile of the held-out recordings' scores. If they are too
    few, healthy scores are taken to get e times rarer with each further `spread`."""
    scores = np.concatenate(list(held_out.values()))["score"].astype(float)
    spread = 1.4826 * float(np.median(abs(scores - np.median(scores))))  # a robust deviation
    peaks = _peaks(replace(draft, spread=spread), held_out, rules)
    ranked, count, rate = sorted(peaks.values()), draft.recordings, draft.false_alarm_rate
    if (rank := _conformal_rank(count, rate)) <= count == len(ranked):
        threshold = ranked[rank - 1]
    else:
        threshold = ranked[-1] + spread * max(0.0, -math.log((count + 1) * rate))
    return replace(draft, threshold=threshold, spread=spread, held_out=peaks)


def _peaks(calibration: Calibration, parts: dict[str, Records], rules: Rules) -> dict[str, float]:
    return {name: float(calibration.timeline(part, rules).max()) for name, part in parts.items()}


def _conformal_rank(recordings: int, rate: float) -> int:
    return math.ceil((recordings + 1) * (1 - rate) - 1e-9)
