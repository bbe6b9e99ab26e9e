"""The record of figures that is kept for each window of a recording."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

FIGURES = (  # what a model measures
    "score",  # of a detector named at enrolment; the default is judged by its symptoms
    "imbalance",  # dB that the orders between the blade-pass harmonics have gained
    "shaft_lines",  # dB of one rotor's new lines at those orders
    "off_speed",  # % by which the rotors' speeds differ from the nearest healthy pattern
    "hiss",  # dB of a hump of noise an octave wide
    "resonance",  # dB of a narrow hump, for a bare motor
    "rattle",  # dB of crest factor gained, for a bare motor
    "rpm",  # the rotors' mean, as found near the enrolled speed
    "loudest_rpm",
    "line_snr",  # of the rotors' lines; from 1 up they are heard
    "envelope_similarity",  # of the spectrum's broad shape to the enrolled one, from -1 to 1
    "mains_share",  # of the power under 760 Hz, at harmonics of 50 or 60 Hz
    "level",  # dB of full scale
    "blade_pass_level",  # dB of the strongest band near the blade-pass frequency
)
_ADDED = (  # what a scan adds
    "clipped",  # the share of the samples that are at the rails
    "similarity",  # of the lines to the enrolled drone's, at about `rpm`; from -1 to 1
    "mean_similarity",  # the same, for the mean of the stretch that ends with this window
    "line_depth",  # dB: the RMS ripple of the steady lines
    "whine",  # dB: the highest line above 1 kHz
    "speed_fit",  # how well the enrolled drone at about `rpm` explains the sound; up to 1
    "best_fit",  # the same, at the best of all speeds
    "best_rpm",  # that speed
    "octave_above",  # how strong the lines are that twice the speed would add; about 0 to 1
)
RECORD = np.dtype([(name, "f4") for name in (*FIGURES, *_ADDED)])

Records = NDArray[np.void]
Mask = NDArray[np.bool_]
Scores = NDArray[np.float64]


def as_records(names: Sequence[str], values: NDArray[np.float32]) -> Records:
    """From (n, names). Figures that are not given are NaN, and other names are left out."""
    records = np.full(len(values), np.nan, RECORD)
    for name in {*names} & {*FIGURES}:
        records[name] = values[:, names.index(name)]
    return records


def runs_of(mask: Mask) -> list[tuple[int, int]]:
    """The start and stop of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def rolling_median(values: ArrayLike, length: int) -> Scores:
    """For each value, the median of the `length` around it. Near an end, of the first or last."""
    values = np.asarray(values, float)
    if len(values) <= length:
        return np.full(len(values), np.median(values))
    medians = np.median(sliding_window_view(values, length), axis=1)
    return np.asarray(np.pad(medians, length // 2, "edge"))
