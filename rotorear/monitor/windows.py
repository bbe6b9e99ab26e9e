"""Windows that were listened to, as the rows that a detector is fitted on and scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rotorear.audio import Recording, Samples, rebatch
from rotorear.clips import Clip, Clips, Rows, fingerprint
from rotorear.detectors.base import Detector
from rotorear.lines import LineSpectra


class Window(NamedTuple):
    name: str
    audio: Samples
    spectra: Samples


def as_clips(windows: Sequence[Window], lines: LineSpectra, detector: Detector) -> Clips:
    """A clip for each window. The spectra of `lines` are reused, if they are what it works on."""
    key, front_end = detector.host_front_end()
    rate, size = detector.settings.sr, detector.settings.window
    if key == lines.key:
        rows = np.stack([window.spectra for window in windows])
    else:
        rows = np.concatenate([*map(front_end, rebatch((w.audio[None] for w in windows), 32))])
    return Clips(
        [
            Rows(Clip(name, Recording(audio, rate)), fingerprint([audio]), 1, [row[None]].copy)
            for (name, audio, _), row in zip(windows, rows, strict=True)
        ],
        rate,
        size,
        key,
    )
