"""Saving and loading a fitted detector, with everything that its scores depend on."""

import re
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rotorear.clips import Condition
from rotorear.config import FEATURE_KEYS, Settings, short_name
from rotorear.detectors import REGISTRY, detector_class
from rotorear.detectors.base import Detector, construct
from rotorear.detectors.config import OFFICIAL_SIZES
from rotorear.detectors.migration import migrate
from rotorear.errors import RotorearError
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import eval_mode, plain_torch
from rotorear.storage.modelfile import FORMAT_VERSION, read_model, write_model
from rotorear.storage.tensorfile import round_trip

_TOLERANCE = 1e-3  # of a response's size; devices and library versions differ by about 1e-5
# Up to 0.2.0 a `LogMel` inside a user's detector stored these constants of torchaudio's.
_FORMER_BUFFER = re.compile(r"\.mel\.(spectrogram\.window|mel_scale\.fb)$")


def save_model(detector: Detector, path: Path, **extras: object) -> Detector:
    """Write a model file, keeping an earlier one beside it. Return the detector as it will load."""
    content, reloaded = _checked_content(detector)
    write_model(path, content | extras)
    return reloaded


def model_content(detector: Detector) -> dict[str, Any]:
    """What is stored of a detector, once it is known to give the same detector again."""
    return _checked_content(detector)[0]


def _checked_content(detector: Detector) -> tuple[dict[str, Any], Detector]:
    try:
        responses = _responses(detector, seed=0)
        repeats = _respond_alike(detector, responses, seed=1)
    except Exception:  # a user's detector may reject the probe, which is no sound of its drone's
        repeats = False
    content = {
        "rotorear_format": FORMAT_VERSION,
        "settings": asdict(detector.settings),
        "state": detector.state(),
        "conditions": [tuple(condition) for condition in detector.trained_conditions],
        **(responses if repeats else {"response": None}),
        "trained_on": detector.trained_on,
        "history": detector.history,
        "provenance": detector.provenance,
    }
    try:
        blank = construct(type(detector), detector.settings, detector.device)
        reloaded = _restore(blank, round_trip(content), detector.classes())
    except Exception as error:
        raise RotorearError(
            f"The model is not saved, since it could not be loaded again ({_detail(error)}). "
            "`state` must give all that was learnt, as tensors and plain Python values, and "
            "`restore` must take it back."
        ) from error
    return content, reloaded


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
    stored = (OFFICIAL_SIZES if official else {}) | content["settings"]
    stored = {f.name: stored[f.name] for f in fields(asked) if f.name in stored}
    for key in stored.keys() & {*settings.params, *settings.chosen.intersection(FEATURE_KEYS)}:
        if stored[key] != getattr(asked, key):
            raise _contradiction(path, key, stored[key], getattr(asked, key))
    members = [detector_class(member) for member in settings.members]
    try:
        detector = _restore(construct(kind, replace(asked, **stored), device), content, members)
    except (RuntimeError, LookupError, AttributeError, TypeError, ValueError) as error:
        raise RotorearError(
            f"{path} does not fit the {asked.detector} detector as it is now ({_detail(error)}). "
            "It needs the code, such as model.py, and the feature flags that it was trained with. "
            "Undo the edit, or train again."
        ) from error
    if official:
        from rotorear.detectors.official import require_official_network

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
    if name not in (*REGISTRY, "fused"):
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


def _restore(
    detector: Detector, content: dict[str, Any], members: list[type[Detector]]
) -> Detector:
    device, detector.member_classes = detector.device, members
    detector.trained_conditions = [
        Condition(*condition) for condition in content.get("conditions", [])
    ]
    detector.trained_on = content.get("trained_on", {})
    detector.history = content.get("history", [])
    detector.provenance = content.get("provenance", {})
    with seeded(detector.settings.seed, device), plain_torch(device):
        detector.build_networks()
        detector.to(device).restore(_without_former_buffers(content["state"], detector))
    vars(detector).pop("front_end_key", None)  # it was cached before the state was restored
    if content.get("response") is not None and not _respond_alike(detector.eval(), content, seed=0):
        raise ValueError("it computes something else from the same weights")
    return detector.eval()


def _without_former_buffers(state: Any, detector: Detector) -> Any:
    keys = state if isinstance(state, dict) else ()
    former = {key for key in keys if _FORMER_BUFFER.search(str(key))} - detector.state_dict().keys()
    return {key: state[key] for key in keys if key not in former} if former else state


def _responses(detector: Detector, seed: int) -> dict[str, Tensor]:
    """What the detector gives for a fixed sound, by which a change to its code is noticed."""
    with seeded(seed, detector.device), plain_torch(detector.device), eval_mode(detector):
        audio = torch.from_numpy(detector.probe_audio()).to(detector.device)
        responses = {"response": detector.probe_response(audio)}
        if type(detector).probe_response is not Detector.probe_response:
            responses["response_scores"] = Detector.probe_response(detector, audio)
    return {key: response.cpu().float().clone() for key, response in responses.items()}


def _respond_alike(detector: Detector, stored: dict[str, Any], seed: int) -> bool:
    responses = _responses(detector, seed)
    return all(_alike(responses[key], stored[key]) for key in responses.keys() & stored.keys())


def _alike(response: Tensor, expected: Tensor) -> bool:
    slack = _TOLERANCE * expected.double().square().mean().sqrt() + 1e-9
    return response.shape == expected.shape and bool((response - expected).abs().max() <= slack)


def _detail(error: Exception) -> str:
    lines = str(error).strip().splitlines()[:2] or [type(error).__name__]
    return lines[-1].strip()[:200]
