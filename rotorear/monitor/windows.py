"""Windows of audio with their line spectra, which all of an enrolment's fits share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rotorear.audio import Recording, Samples
from rotorear.clips import Clip, Clips, Condition, fingerprint
from rotorear.detectors.base import Detector
from rotorear.detectors.calibrated import CalibratedDetector
from rotorear.monitor.threshold import Scores


@dataclass(frozen=True)
class Window:
    name: str
    audio: Samples
    spectra: Tensor

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([self.audio])


def fit_windows(detector: Detector, windows: Sequence[Window]) -> None:
    if not isinstance(detector, CalibratedDetector):
        detector.fit(_as_clips(windows, detector.settings.sr))
        return
    detector.trained_on = {window.name: window.fingerprint for window in windows}
    torch.manual_seed(detector.settings.seed)
    detector.learn_spectra(_spectra(windows), [Condition()] * len(windows), None)


@torch.no_grad()
def score_windows(detector: Detector, windows: Sequence[Window]) -> Scores:
    if not isinstance(detector, CalibratedDetector):
        return detector.score(_as_clips(windows, detector.settings.sr))
    scores = detector.score_windows(_spectra(windows), [Condition()] * len(windows))
    return scores.cpu().double().numpy()


def _spectra(windows: Sequence[Window]) -> Tensor:
    return torch.stack([window.spectra for window in windows])


def _as_clips(windows: Sequence[Window], rate: int) -> Clips:
    return Clips([Clip(window.name, Recording(window.audio, rate)) for window in windows], rate)
