"""Finding the audio files in folders."""

import functools
import itertools
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from rotorear.errors import RotorearError, listing

EXTENSIONS = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".caf"}
    | {".flac", ".wv", ".ape", ".ogg", ".oga", ".opus", ".mp3", ".mp2", ".aac", ".ac3", ".amr"}
    | {".m4a", ".mka", ".weba", ".wma"}
    | {".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".avi", ".ogv", ".wmv", ".flv"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg"}
)
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
_COMPANIONS = ("readme", "license", "licence", "metadata.csv")  # nobody takes these for recordings


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that operating systems leave lying about."""
    return name.startswith(".") or name.lower() in _CLUTTER


def find_audio(folder: Path) -> list[Path]:
    """The audio files in a folder and its sub-folders, sorted. The others are named in the log."""
    files, unreadable = _walk(folder)
    if unreadable:
        raise RotorearError(f"These folders cannot be read:{listing(unreadable)}")
    return files


def expand(paths: Iterable[Path]) -> list[Path]:
    """Files as they are and folders as the audio files in them, each file once.

    A folder that cannot be read stands for its files, and fails as one unusable file does.
    """
    by_real_path: dict[str, Path] = {}
    for path in paths:
        files, unreadable = _walk(path) if os.path.isdir(path) else ([path], [])
        if not files and not unreadable:
            raise RotorearError(f"{path} has no audio files.")
        for file in files + unreadable:
            by_real_path.setdefault(os.path.realpath(file), file)
    return list(by_real_path.values())


@functools.lru_cache(4096)
def warn_once(message: str) -> None:
    """One command may search a folder, or read a file, several times."""
    logging.getLogger(__name__).warning("%s", message)


def _walk(root: Path) -> tuple[list[Path], list[Path]]:
    """The audio files under a folder, and the folders there that cannot be read."""
    audio, others, errors = [], [], list[OSError]()
    # A link to a folder above would bring in all of that folder, and then itself again.
    seen = set(map(str, Path(os.path.realpath(root)).parents))
    for folder, subfolders, files in os.walk(root, onerror=errors.append, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders[:] = files[:] = []
        seen.add(real)
        subfolders[:] = itertools.filterfalse(is_clutter, subfolders)
        # Links come last, so that a folder is found by its own name.
        subfolders.sort(key=lambda name: (os.path.islink(os.path.join(folder, name)), name))
        for name in itertools.filterfalse(is_clutter, files):
            if os.path.splitext(name)[1].lower() in EXTENSIONS:
                audio.append(os.path.join(folder, name))
            elif not name.lower().startswith(_COMPANIONS):
                others.append(os.path.relpath(os.path.join(folder, name), root))
    if others:
        count = "1 file" if len(others) == 1 else f"{len(others)} files"
        names = listing(sorted(others))
        warn_once(f"Passed over {count} in {root} with no audio extension:{names}")
    unreadable = [Path(error.filename) for error in errors if os.path.isdir(error.filename)]
    return [Path(path) for path in sorted(audio)], unreadable
