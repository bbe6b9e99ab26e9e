"""The rotors' mean speed through time, from each window's own reading."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rotorear.monitor.records import Records
from rotorear.monitor.threshold import BRIEF, Scores, sustained

_REACH = 7  # windows to either side
_HELD, _AGREED = 0.015, 0.006  # shares of a speed


def steady_speeds(records: Records) -> Scores:
    """The loudest rotor is heard in any noise; how far the mean lies from it is what can be wrong.

    While that rotor holds its speed the manoeuvre is the same, so those windows vote on the
    distance. A median of three then takes out a lone miss, and leaves steps and ramps as they are.
    """
    loudest = np.log(records["loudest_rpm"])
    speeds, distances = (
        sliding_window_view(np.pad(own, _REACH), 2 * _REACH + 1)
        for own in (loudest, np.log(records["rpm"]) - loudest)
    )
    weights = np.exp(-(((speeds - loudest[:, None]) / _HELD) ** 2) / 2)
    best, total = np.zeros_like(loudest), np.zeros_like(loudest)
    for candidate in distances.T:
        votes = weights * np.exp(-(((distances - candidate[:, None]) / _AGREED) ** 2) / 2)
        wins = votes.sum(1) > best
        best[wins], total[wins] = votes.sum(1)[wins], (votes * distances).sum(1)[wins]
    voted = np.exp(loudest + total / best)
    agrees = abs(records["rpm"] / voted - 1) < 2 * _AGREED
    return sustained(np.where(agrees, records["rpm"], voted), BRIEF)
