"""Saving and loading a fitted detector, with every setting that scoring needs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from rotorear.config import FEATURE_KEYS, TRAINING_KEYS, Settings, load_settings
from rotorear.detectors import detector_class
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError
from rotorear.storage.modelfile import read_model, write_keeping_earlier, write_model


def save_model(detector: Detector, path: Path, **extras: object) -> None:
    """Write a model file. One that is already there is kept beside it."""
    keys = ("detector", *FEATURE_KEYS, *TRAINING_KEYS)
    write_model(
        path,
        {
            "settings": {key: getattr(detector.settings, key) for key in keys},
            "state": detector.state(),
            "trained_on": detector.trained_on,
            "history": detector.history,
            **extras,
        },
    )


def restore_model(
    content: dict[str, Any], path: Path, settings: Settings, device: torch.device
) -> Detector:
    """Rebuild a detector. Its own settings apply, and chosen ones must not contradict them."""
    stored = content["settings"]
    if "detector" not in stored:
        raise RotorearError(f"{path} is a classifier. Use it with `rotorear classify`.")
    for key in ("detector", *FEATURE_KEYS):
        if key in settings.chosen and key in stored and stored[key] != getattr(settings, key):
            raise RotorearError(
                f"{path} was trained with {key} {stored[key]}, not {getattr(settings, key)}. "
                "Leave the setting out and the model's own applies."
            )
    settings = replace(settings, **stored)
    detector = detector_class(settings.detector)(settings, device)
    try:
        detector.restore(content["state"])
    except (RuntimeError, KeyError) as error:
        detail = str(error).strip().splitlines()[:2][-1].strip()[:200]
        raise RotorearError(
            f"{path} does not fit the {settings.detector} detector as it is now ({detail}). It "
            "needs the code, such as model.py, and the feature flags that it was trained with."
        ) from error
    detector.trained_on = content.get("trained_on", {})
    detector.history = content.get("history", [])
    return detector


def load_model(path: Path, settings: Settings, device: torch.device) -> Detector:
    return restore_model(read_model(path), path, settings, device)


def export_official(path: Path, destination: Path) -> str:
    """Write a WaveNet as the official bare state dict; return the flags that it needs there."""
    detector = load_model(path, load_settings(), torch.device("cpu"))
    settings = detector.settings
    if settings.detector != "wavenet":
        raise RotorearError(f"{path} is a {settings.detector} model; only wavenet can be exported.")
    state = detector.state()
    official = {"sr": 16000, "n_mels": 128, "hop_length": 512}
    if any(getattr(settings, key) != value for key, value in official.items()):
        raise RotorearError(f"The official network is fixed at {official}; {path} is not.")
    write_keeping_earlier(destination, state)
    return " ".join(f"--{key.replace('_', '-')} {getattr(settings, key)}" for key in FEATURE_KEYS)
