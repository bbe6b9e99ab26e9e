"""The Python API. docs/api.md has examples; everything here is also `rotorear.NAME`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import Recording, Source, expand
from rotorear.clips import Clip
from rotorear.config import DEFAULT_FALSE_ALARM_RATE, ENROLMENT_DETECTOR, from_keywords
from rotorear.dataset import parse_name
from rotorear.detectors.base import Detector, new_detector
from rotorear.detectors.saving import load_model, save_model
from rotorear.errors import RotorearError, listing
from rotorear.lines.bands import Band as Band  # for rotorear.Band
from rotorear.monitor import enrolment
from rotorear.monitor.monitor import Finding, Monitor
from rotorear.runtime.device import choose_device

# A file, a folder of files, or samples with their rate.
Audio = str | os.PathLike[str] | Recording


def enroll(
    healthy: Audio | Iterable[Audio],
    *,
    detector: str | type[Detector] = ENROLMENT_DETECTOR,
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
    **settings: object,
) -> Monitor:
    """Fit a detector to healthy recordings and set its threshold, as `rotorear enroll` does."""
    chosen = from_keywords(settings | {"detector": detector})
    return enrolment.enroll(_sources(healthy), chosen, false_alarm_rate)


def scan(monitor: Monitor, recordings: Audio | Iterable[Audio]) -> list[Finding]:
    """One finding for each recording. `monitor.scan` takes a single one."""
    return [monitor.scan(source) for source in _sources(recordings)]


def load_monitor(path: str | os.PathLike[str], **settings: object) -> Monitor:
    """Open what `rotorear enroll` or `Monitor.save` wrote."""
    return Monitor.read(Path(path), from_keywords(settings))


def fit(
    healthy: Audio | Iterable[Audio | Clip],
    *,
    detector: str | type[Detector] = "ensemble",
    **settings: object,
) -> Detector:
    """Fit a detector to healthy clips. Further keywords are keys of config.yaml."""
    chosen = from_keywords(settings | {"detector": detector})
    fitted = new_detector(chosen, choose_device(chosen))
    clips = _clips(healthy)
    named = [(clip.name, parse_name(clip.name)) for clip in clips]
    if barred := [name for name, f in named if f and not f.belongs_in("train")]:
        raise RotorearError(f"Eval, test and faulty clips are not for training:{listing(barred)}")
    fitted.fit(fitted.read_clips(clips, threads=chosen.n_workers, skip_bad=chosen.skip_bad))
    return fitted


def score(detector: Detector, clips: Audio | Iterable[Audio | Clip]) -> NDArray[np.float64]:
    """One score a clip, in the order given; a folder's files count in sorted order."""
    return detector.score(detector.read_clips(_clips(clips)))


def save(detector: Detector, path: str | os.PathLike[str]) -> None:
    """Write a model file. One that is already there is kept beside it."""
    save_model(detector, Path(path))


def load(path: str | os.PathLike[str], **settings: object) -> Detector:
    """Open the detector in any model file, or an official baseline.pth."""
    chosen = from_keywords(settings)
    return load_model(Path(path), chosen, choose_device(chosen))


def _sources(audio: Audio | Iterable[Audio]) -> list[Source]:
    return [clip.source for clip in _clips(audio)]


def _clips(audio: Audio | Iterable[Audio | Clip]) -> list[Clip]:
    """Files with the challenge's names get their drone and direction from them."""
    clips = []
    for item in [audio] if isinstance(audio, str | os.PathLike | Recording | Clip) else audio:
        if isinstance(item, Clip):
            named = isinstance(item.source, str | os.PathLike)
            clips.append(replace(item, source=Path(str(item.source))) if named else item)
        elif isinstance(item, Recording):
            clips.append(Clip(item.name, item))
        elif isinstance(item, str | os.PathLike):
            for path in expand([Path(item)]):
                fields = parse_name(path.stem)
                clips.append(
                    Clip(path.stem, path, *(fields.drone, fields.direction) if fields else ())
                )
        else:
            raise RotorearError("Give paths, or arrays with their rate: Recording(samples, rate).")
    return clips
