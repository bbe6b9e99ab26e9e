"""Files of tensors and plain values. Opening one never runs code from it."""

import io
import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from rotorear.errors import RotorearError
from rotorear.storage.files import write_file


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    write_file(path, _serialised(content).getvalue())


def round_trip(content: dict[str, Any]) -> dict[str, Any]:
    """The content as a file would give it back. What no file can give back raises ValueError."""
    try:
        return dict(torch.load(_serialised(content), map_location="cpu", weights_only=True))
    except pickle.UnpicklingError as error:
        unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(_serialised(content))
        raise ValueError(f"it holds {', '.join(sorted(unsafe))}") from error


def _serialised(content: dict[str, Any]) -> io.BytesIO:
    torch.save(content, buffer := io.BytesIO())
    buffer.seek(0)
    return buffer


def load_tensors(path: Path, advice: str) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load alone would accept flipped bits
            intact = archive.testzip() is None
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception:  # the unpickler fails in too many ways to list
        intact, content = False, None
    if not intact or not isinstance(content, dict):
        raise RotorearError(f"{path} is damaged, or was not written by rotorear. {advice}")
    return content
