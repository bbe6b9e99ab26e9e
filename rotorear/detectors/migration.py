"""Bringing the content of earlier model formats up to the present one."""

import re
from typing import Any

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
    if content["rotorear_format"] != 1:
        return content
    settings, state = _FORMAT_1_PARAMETERS | content["settings"], content["state"]
    if settings["detector"] in ("spectral", "embedding", "ensemble"):
        settings = _FORMAT_1_BUILT_IN_PARAMETERS | settings
    if default_state and state.keys() == {"conditions", "tensors"}:  # a CalibratedDetector's
        content = content | {"conditions": state["conditions"]}
        state = {re.sub(r"^(\w+)/", _member, key): value for key, value in state["tensors"].items()}
    return content | {"settings": settings, "state": state}


def _member(match: re.Match[str]) -> str:
    return (
        f"members.{_FORMAT_1_MEMBERS.index(match[1])}."
        if match[1] in _FORMAT_1_MEMBERS
        else match[0]
    )
