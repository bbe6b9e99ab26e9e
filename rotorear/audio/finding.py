"""Finding the audio files in folders."""

import functools
import logging
import os
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from rotorear.errors import RotorearError, listing

log = logging.getLogger(__name__)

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
    found, unreadable = _walk(folder)
    if unreadable:
        raise RotorearError(f"These folders cannot be read:{listing(unreadable)}")
    return found


def expand(paths: Iterable[Path]) -> list[Path]:
    """Files as they are and folders as the audio files in them, each file once.

    A folder that cannot be read stands for its files, and fails as one unusable file does.
    """
    found: dict[str, Path] = {}
    for path in paths:
        files, unreadable = _walk(path) if os.path.isdir(path) else ([path], [])
        if not files and not unreadable:
            raise RotorearError(f"{path} has no audio files.")
        for file in files + unreadable:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


@functools.lru_cache(4096)
def warn_once(message: str) -> None:
    """One command may search a folder, or read a file, several times."""
    log.warning("%s", message)


def _walk(root: Path) -> tuple[list[Path], list[Path]]:
    """The audio files under a folder, and the folders there that cannot be read."""
    found, others, unreadable = [], [], []
    # A link to a folder above would bring in all of that folder, and then itself again.
    seen = set(map(str, Path(os.path.realpath(root)).parents))
    folders = deque([str(root)])
    while folders:
        folder = folders.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            unreadable.append(Path(folder))
            continue
        for entry in entries:
            if is_clutter(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.appendleft(entry.path)
            elif entry.is_symlink() and os.path.isdir(entry):
                folders.append(entry.path)  # last, so that a folder is found by its own name
            elif os.path.splitext(entry.name)[1].lower() in EXTENSIONS:
                found.append(entry.path)
            elif not entry.name.lower().startswith(_COMPANIONS):
                others.append(os.path.relpath(entry, root))
    if others:
        files = "1 file" if len(others) == 1 else f"{len(others)} files"
        warn_once(
            f"Passed over {files} in {root} with no audio extension:{listing(sorted(others))}"
        )
    return [Path(path) for path in sorted(found)], unreadable
