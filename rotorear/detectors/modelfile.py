"""Model files: a fitted detector with every setting that scoring needs."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from rotorear.config import FEATURE_KEYS, TRAINING_KEYS, Settings, load_settings
from rotorear.detectors import detector_class
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError
from rotorear.files import keep_earlier, prepare_file
from rotorear.tensorfile import load_tensors, save_tensors

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_TRAIN_AGAIN = "Train it again, or point to another model."


def save_model(detector: Detector, path: Path, **extras: object) -> None:
    """Write a model file. One that is already there is kept beside it."""
    keys = ("detector", *FEATURE_KEYS, *TRAINING_KEYS)
    _save(
        path,
        {
            "rotorear_format": FORMAT_VERSION,
            "settings": {key: getattr(detector.settings, key) for key in keys},
            "state": detector.state(),
            "trained_on": detector.trained_on,
            "history": detector.history,
            **extras,
        },
    )


def read_model(path: Path) -> dict[str, Any]:
    """The content of a model file. An official checkpoint is given the same form."""
    if not path.is_file():
        raise RotorearError(f"There is no model at {path}. Train one first, or point to another.")
    content = load_tensors(path, _TRAIN_AGAIN)
    if "feature_layer.0.weight" in content:  # the official bare state dict records nothing else
        return {"settings": {"detector": "wavenet"}, "state": content}
    version = content.get("rotorear_format")
    if not isinstance(version, int) or not {"settings", "state"} <= content.keys():
        raise RotorearError(f"{path} is neither a rotorear nor an official model. {_TRAIN_AGAIN}")
    if version > FORMAT_VERSION:
        raise RotorearError(
            f"{path} is from a newer rotorear (format {version}). Upgrade to open it."
        )
    return content


def restore_model(
    content: dict[str, Any], path: Path, settings: Settings, device: torch.device
) -> Detector:
    """Rebuild a detector. Its own settings apply, and chosen ones must not contradict them."""
    stored = content["settings"]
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
    _save(destination, state)
    return " ".join(f"--{key.replace('_', '-')} {getattr(settings, key)}" for key in FEATURE_KEYS)


def _save(path: Path, content: dict[str, Any]) -> None:
    prepare_file(path)
    if kept := keep_earlier(path):
        log.info("The earlier model is kept as %s.", kept)
    save_tensors(path, content)
