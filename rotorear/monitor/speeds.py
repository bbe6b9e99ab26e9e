"""The rotors' mean speed through time, from each window's own reading."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rotorear.monitor.records import Records
from rotorear.monitor.threshold import BRIEF, Scores, sustained

_REACH = 7  # windows to either side
_MANOEUVRE, _AGREED = 0.02, 0.006  # as shares of a speed: the least step, and one reading's width


def steady_speeds(records: Records) -> Scores:
    """A median of three takes out a lone miss, and leaves steps and ramps as they are."""
    speeds = _voted(records)
    steady = sustained(speeds, BRIEF)
    if len(speeds) > BRIEF:
        for end, inward in ((0, 1), (-1, -1)):  # Tukey's rule, so that a ramp goes on to the ends
            near, far = steady[end + inward], steady[end + 2 * inward]
            steady[end] = np.median([speeds[end], near, 2 * near - far])
    return steady


def _voted(records: Records) -> Scores:
    """The loudest rotor is heard in any noise; how far the mean lies from it is what can be wrong.

    Where that rotor's speed is the same so is the manoeuvre, and those windows vote on it.
    """
    loudest = np.log(records["loudest_rpm"], dtype=float)
    own = np.log(records["rpm"]) - loudest
    steps = (_around(loudest, np.inf) - loudest[:, None]) / _MANOEUVRE
    weights, distances = np.exp(-(steps**4)), _around(own, 0)
    best, total = np.zeros_like(own), np.zeros_like(own)
    for candidate in distances.T:
        votes = weights * np.exp(-(((distances - candidate[:, None]) / _AGREED) ** 2) / 2)
        wins = votes.sum(1) > best
        best[wins], total[wins] = votes.sum(1)[wins], (votes * distances).sum(1)[wins]
    voted = total / best
    return np.asarray(np.exp(loudest + np.where(abs(voted - own) < _MANOEUVRE, own, voted)))


def _around(values: Scores, beyond: float) -> Scores:
    return sliding_window_view(np.pad(values, _REACH, constant_values=beyond), 2 * _REACH + 1)
