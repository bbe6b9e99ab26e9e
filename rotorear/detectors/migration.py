"""Bringing models that earlier releases stored up to date, with their scores unchanged."""

import re
from typing import Any

from torch.nn import functional as F

# Format 1 stored no parameters: they were constants, with these values.
_FORMAT_1_PARAMETERS = {
    "window_seconds": 2,
    "knee_hz": 350.0,
    "band_step": 0.012,
    "lowest_hz": 55.0,
    "highest_hz": 7000.0,
    "fine_seconds": 0.256,
    "coarse_seconds": 0.064,
}
_FORMAT_1_BUILT_IN_PARAMETERS = {
    "line_ridge": 2.0,
    "max_deviation": 4.0,
    "width": 32,
    "dimensions": 96,
    "ridge": 1.0,
    "speed_steps": (0, 0, 0, -1, 1, -2, 2, -3, 3),
    "speed_step": 0.03,
    "jitter": 0.006,
    "label_smoothing": 0.4,
    "steps": 20,
    "band_noise": 0.0,
    "scoring_steps": (0,),
    "networks": 4,
    "rotor_networks": 0,
}
_FORMAT_1_MEMBERS = ("embedding1", "embedding2", "embedding3", "embedding4", "spectral")


def migrate(content: dict[str, Any], default_state: bool) -> dict[str, Any]:
    """`default_state` is whether the detector has no `state` method of its own."""
    if content["rotorear_format"] == 1:
        content = _from_format_1(content, default_state)
    settings, state = content["settings"], content["state"]
    if "rotor_networks" in settings:
        settings = {"embedding_limit": 1e6} | settings
    if "sharp_seconds" in settings and "track_wander" not in settings:
        settings = settings | {"track_wander": False}
        state = _with_present_rotor_networks(state)
    return content | {"settings": settings, "state": state}


def _with_present_rotor_networks(stored: dict[str, Any]) -> dict[str, Any]:
    """These networks had two inputs fewer, and an ensemble weighted them by the lines' height."""
    state = dict(stored)
    for key, value in stored.items():
        if key.endswith("critic.layers.0.weight"):
            state[key] = F.pad(value, (0, 0, 0, 2))
        elif re.fullmatch(r"members\.\d+\.clearances_db", key):
            state["rotor_trust"] = ((value - 14) / 10).clamp(0.05, 1)
    return state


def _from_format_1(content: dict[str, Any], default_state: bool) -> dict[str, Any]:
    settings, state = _FORMAT_1_PARAMETERS | content["settings"], content["state"]
    if settings["detector"] in ("spectral", "embedding", "ensemble"):
        settings = _FORMAT_1_BUILT_IN_PARAMETERS | settings
    if default_state and state.keys() == {"conditions", "tensors"}:  # a CalibratedDetector's
        content = content | {"conditions": state["conditions"]}
        state = {re.sub(r"^(\w+)/", _member, key): value for key, value in state["tensors"].items()}
    return content | {"settings": settings, "state": state}


def _member(match: re.Match[str]) -> str:
    if match[1] not in _FORMAT_1_MEMBERS:
        return match[0]
    return f"members.{_FORMAT_1_MEMBERS.index(match[1])}."
