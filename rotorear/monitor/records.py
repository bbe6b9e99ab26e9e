"""The record that a model gives for each window of a recording."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

FIGURES = (
    "score",  # of a detector named at enrolment; the default is judged by its symptoms
    "imbalance",  # dB that the orders between the blade-pass harmonics have gained
    "shaft_lines",  # dB of one rotor's new lines at those orders
    "off_speed",  # % by which the rotors' speeds differ from the nearest healthy pattern
    "hiss",  # dB of a hump of noise an octave wide
    "resonance",  # dB of a narrow hump, for a bare motor
    "rattle",  # dB of crest factor gained, for a bare motor
    "rpm",  # the rotors' mean
    "loudest_rpm",
    "foreign",  # 1 if there are rotors, but none near the enrolled speed
    "clarity",  # of the rotors' lines; from 1 up they are heard
    "resemblance",  # of those lines to the enrolled ones, in shaft orders; about 1 when healthy
    "likeness",  # of the spectrum's broad shape to the enrolled one, from -1 to 1
    "mains",  # the share of the power under 760 Hz that is at harmonics of 50 or 60 Hz
    "level",  # dB of full scale
    "peak",  # dB of the strongest band near the blade-pass frequency
)
RECORD = np.dtype([(name, "f4") for name in (*FIGURES, "clipped")])  # the share at the rails

Records = NDArray[np.void]
Mask = NDArray[np.bool_]


def as_records(columns: Mapping[str, ArrayLike], count: int) -> Records:
    """Figures that are not given are NaN."""
    records = np.full(count, np.nan, RECORD)
    for name, column in columns.items():
        records[name] = column
    return records


def records_of(figures: NDArray[np.float32]) -> Records:
    """From a model's (n, FIGURES)."""
    return as_records(dict(zip(FIGURES, figures.T, strict=True)), len(figures))


def runs_of(mask: Mask) -> list[tuple[int, int]]:
    """The start and stop of each stretch of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
