"""The versioned file that holds any model: its `settings`, its `state`, and what it was fed."""

import logging
from pathlib import Path
from typing import Any

from rotorear.errors import RotorearError
from rotorear.storage.files import keep_earlier, locked
from rotorear.storage.outputs import MODEL, prepare_outputs
from rotorear.storage.tensorfile import load_tensors, save_tensors

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
_TRAIN_AGAIN = "Train it again, or point to another model."


def write_model(path: Path, content: dict[str, Any]) -> None:
    write_keeping_earlier(path, {"rotorear_format": FORMAT_VERSION, **content})


def write_keeping_earlier(path: Path, content: dict[str, Any]) -> None:
    prepare_outputs((path, MODEL))
    with locked(path):
        if kept := keep_earlier(path):
            log.info("The earlier model is kept as %s.", kept)
        save_tensors(path, content)


def read_model(path: Path) -> dict[str, Any]:
    """The content of a model file. An official checkpoint is given the same form."""
    if not path.is_file():
        raise RotorearError(f"There is no model at {path}. Train one first, or point to another.")
    content = load_tensors(path, _TRAIN_AGAIN)
    if "feature_layer.0.weight" in content:  # the official bare state dict records nothing else
        return {"rotorear_format": None, "settings": {"detector": "wavenet"}, "state": content}
    version = content.get("rotorear_format")
    if not isinstance(version, int) or not {"settings", "state"} <= content.keys():
        raise RotorearError(f"{path} is neither a rotorear nor an official model. {_TRAIN_AGAIN}")
    if version > FORMAT_VERSION:
        raise RotorearError(
            f"{path} is from a newer rotorear (format {version}). Upgrade to open it."
        )
    return content
