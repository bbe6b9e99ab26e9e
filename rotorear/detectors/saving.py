"""Saving and loading a fitted detector, with everything that its scores depend on."""

from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rotorear.clips import Condition
from rotorear.config import FEATURE_KEYS, Settings, short_name
from rotorear.detectors import REGISTRY, detector_class
from rotorear.detectors.base import Detector, construct
from rotorear.detectors.config import DetectorConfig
from rotorear.detectors.migration import migrate
from rotorear.detectors.official import SIZES, require_official_network
from rotorear.errors import RotorearError
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.storage.modelfile import FORMAT_VERSION, read_model, write_model
from rotorear.storage.tensorfile import round_trip

_TOLERANCE = 1e-3  # of a response's size; devices and library versions differ by about 1e-5


def save_model(detector: Detector, path: Path, **extras: object) -> None:
    """Write a model file. One that is already there is kept beside it."""
    write_model(path, model_content(detector) | extras)


def model_content(detector: Detector) -> dict[str, Any]:
    """What is stored of a detector, once it is known to give the same detector again."""
    try:
        response = _response(detector, 0)
        repeats = _alike(_response(detector, 1), response)
    except Exception:  # it need not make sense of the probe, which is no sound of its drone's
        repeats = False
    content = {
        "rotorear_format": FORMAT_VERSION,
        "settings": asdict(detector.settings),
        "state": detector.state(),
        "conditions": [tuple(condition) for condition in detector.trained_conditions],
        "response": response if repeats else None,
        "trained_on": detector.trained_on,
        "history": detector.history,
    }
    try:
        _rebuild(type(detector), detector.settings, round_trip(content), detector.device)
    except Exception as error:
        raise RotorearError(
            f"The model is not saved, since it could not be loaded again ({_detail(error)}). "
            "`state` must give all that was learnt, as tensors and plain Python values, and "
            "`restore` must take it back."
        ) from error
    return content


def load_model(path: Path, settings: Settings, device: torch.device) -> Detector:
    return restore_model(read_model(path), path, settings, device)


def restore_model(
    content: dict[str, Any], path: Path, settings: Settings, device: torch.device
) -> Detector:
    """Rebuild a detector. Its own settings apply, and chosen ones must not contradict them."""
    kind = _stored_class(content["settings"], path, settings)
    content = migrate(content, kind.state is Detector.state)
    official = content["rotorear_format"] is None
    asked = settings.pick(kind.config_class(), detector=content["settings"]["detector"])
    stored = (SIZES if official else {}) | content["settings"]
    stored = {f.name: stored[f.name] for f in fields(asked) if f.name in stored}
    for key in stored.keys() & {*settings.params, *settings.chosen.intersection(FEATURE_KEYS)}:
        if stored[key] != getattr(asked, key):
            raise _contradiction(path, key, stored[key], getattr(asked, key))
    try:
        detector = _rebuild(kind, replace(asked, **stored), content, device)
    except (RuntimeError, LookupError, AttributeError, ValueError) as error:
        raise RotorearError(
            f"{path} does not fit the {asked.detector} detector as it is now ({_detail(error)}). "
            "It needs the code, such as model.py, and the feature flags that it was trained with. "
            "Undo the edit, or train again."
        ) from error
    if official:
        require_official_network(detector, f"{path} is an official checkpoint: undo the edit.")
    return detector


def _stored_class(stored: dict[str, Any], path: Path, settings: Settings) -> type[Detector]:
    """A model file only names its detector. Code outside the registry is for the user to name."""
    if (name := stored.get("detector")) is None:
        raise RotorearError(f"{path} is a classifier. Use it with `rotorear classify`.")
    if short_name(settings.detector) == short_name(name):
        return detector_class(settings.detector)
    if "detector" in settings.chosen:
        raise _contradiction(path, "detector", name, short_name(settings.detector))
    if name not in REGISTRY:
        raise RotorearError(
            f"{path} is of the detector {name}, which is not built in. If you trust that code, "
            "name it with --detector FILE.py:CLASS, or with detector= in Python."
        )
    return detector_class(name)


def _contradiction(path: Path, key: str, stored: object, asked: object) -> RotorearError:
    return RotorearError(
        f"{path} was trained with {key} {stored}, not {asked}. Leave the setting out and the "
        "model's own applies."
    )


def _rebuild(
    kind: type[Detector], config: DetectorConfig, content: dict[str, Any], device: torch.device
) -> Detector:
    detector = construct(kind, config, device)
    detector.trained_conditions = [
        Condition(*condition) for condition in content.get("conditions", [])
    ]
    detector.trained_on = content.get("trained_on", {})
    detector.history = content.get("history", [])
    with seeded(config.seed, device), plain_torch(device):
        detector.build_networks()
        detector.to(device).restore(content["state"])
    expected = content.get("response")
    if expected is not None and not _alike(_response(detector.eval(), 0), expected):
        raise ValueError("it computes something else from the same weights")
    return detector.eval()


def _response(detector: Detector, seed: int) -> Tensor:
    with seeded(seed, detector.device), plain_torch(detector.device):
        audio = torch.from_numpy(detector.probe_audio()).to(detector.device)
        return detector.probe_response(audio).cpu().float().clone()


def _alike(found: Tensor, expected: Tensor) -> bool:
    slack = _TOLERANCE * expected.double().square().mean().sqrt() + 1e-9
    return found.shape == expected.shape and bool((found - expected).abs().max() <= slack)


def _detail(error: Exception) -> str:
    lines = str(error).strip().splitlines()[:2] or [type(error).__name__]
    return lines[-1].strip()[:200]
