"""Writing files so that an interruption never leaves half of one."""

import hashlib
import itertools
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from rotorear.errors import RotorearError


def prepare_folder(folder: Path) -> None:
    """Create an output folder and prove that it takes files, before any long work."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise RotorearError(f"Cannot write in {folder}: {error.strerror}.") from error


def prepare_file(path: Path) -> None:
    """Prove that a file can be written at this path, before any long work."""
    if path.is_dir():
        raise RotorearError(f"Cannot write {path}: it is a folder.")
    prepare_folder(path.parent)


def write_file(path: Path, content: bytes | str) -> None:
    """Replace a file whole, or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RotorearError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    write_file(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """One of rotorear's own records; empty if it was never written."""
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise RotorearError(f"{path} is damaged ({error}). Delete it and run again.") from error


def keep_earlier(path: Path) -> Path | None:
    """Copy an existing file to the first free name of NAME.1.EXT, NAME.2.EXT, ..."""
    if not path.exists():
        return None
    names = (path.with_name(f"{path.stem}.{n}{path.suffix}") for n in itertools.count(1))
    kept = next(name for name in names if not name.exists())
    write_file(kept, path.read_bytes())
    return kept


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
