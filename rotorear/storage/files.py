"""Writing files so that an interruption never leaves half of one, and nothing else is lost."""

import contextlib
import glob
import hashlib
import itertools
import json
import logging
import os
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rotorear.errors import RotorearError

log = logging.getLogger(__name__)


def prepare_folder(folder: Path) -> None:
    """Create an output folder and prove that it takes files, before any long work."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Not with tempfile, which on Windows retries a refusal for ever (cpython#66305).
        (probe := folder / f".{uuid.uuid4().hex}.part").touch()
        probe.unlink()
    except OSError as error:
        raise RotorearError(f"Cannot write in {folder}: {error.strerror}.") from error


def prepare_file(path: Path) -> None:
    """Prove that a file can be written at this path, before any long work."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        kind = "read-only" if path.is_file() else "a folder" if path.is_dir() else "a device"
        raise RotorearError(f"Cannot write {path}: it is {kind}.")
    prepare_folder(path.parent)


@contextlib.contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """A hidden, temporary folder, whose finished files can be renamed into `parent` at once."""
    prepare_folder(parent)
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=parent) as folder:
        yield Path(folder)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other process or thread is writing this path."""
    from filelock import FileLock, Timeout

    lock = FileLock(path.resolve().with_name(f".{path.name}.lock"), is_singleton=True)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.warning("Waiting for another rotorear to finish with %s.", path)
        lock.acquire()
    try:
        yield
    finally:
        if lock.lock_counter == 1:  # whoever waits sees that the file is gone, and makes another
            with contextlib.suppress(OSError):
                os.unlink(lock.lock_file)
        lock.release()


def write_file(path: Path, content: bytes | str, *, mode_of: Path | None = None) -> None:
    """Replace a file whole, or not at all. It keeps its permissions, or takes another's."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            with contextlib.suppress(OSError):  # there is no such file, or its disk has no modes
                shutil.copymode(mode_of or path, partial)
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
    """A record that rotorear wrote; empty if it was never written."""
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise RotorearError(f"{path} is damaged ({error}). Delete it and run again.") from error


def next_free(path: Path) -> Path:
    """The first of NAME.1.EXT, NAME.2.EXT, ... that does not exist."""
    names = (path.with_name(f"{path.stem}.{n}{path.suffix}") for n in itertools.count(1))
    return next(name for name in names if not name.exists())


def keep_earlier(path: Path) -> Path | None:
    """Copy an existing file to its `next_free` name."""
    if not path.exists():
        return None
    write_file(kept := next_free(path), path.read_bytes(), mode_of=path)
    return kept


def replace_keeping_earlier(path: Path, content: bytes) -> None:
    """Write a file, first keeping a numbered copy of any other content that has none yet."""
    if path.exists() and (earlier := path.read_bytes()) not in (b"", content):
        copies = path.parent.glob(f"{glob.escape(path.stem)}.[0-9]*{glob.escape(path.suffix)}")
        if not any(copy.is_file() and copy.read_bytes() == earlier for copy in copies):
            log.warning("The earlier %s is kept as %s.", path.name, keep_earlier(path))
    write_file(path, content)


def short_names(files: Sequence[Path | str]) -> list[str]:
    """Each file's name, with as much of its path as tells it from the others."""
    paths = [Path(file).parts or (str(file),) for file in files]
    names: dict[tuple[str, ...], str] = {}
    for depth in range(max(map(len, paths)), 0, -1):
        counts = Counter(path[-depth:] for path in set(paths))
        names |= {p: os.path.join(*p[-depth:]) for p in paths if counts[p[-depth:]] == 1}
    return [names[path] for path in paths]


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
