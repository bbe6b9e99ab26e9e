"""The challenge's file names and folders, turned into clips."""

import functools
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rotorear.audio import find_audio
from rotorear.clips.rows import Clip
from rotorear.errors import RotorearError, listing
from rotorear.storage.tables import name_key

_SCHEME = re.compile(
    r"(train|eval|test)_([^_]+)_([^_]+)(?:_(normal|anomaly|anomalous|abnormal))?_\d+", re.IGNORECASE
)


@dataclass(frozen=True)
class ClipName:
    """The fields of a name such as eval_A_Back_anomaly_000029. Test names have no label."""

    split: str
    drone: str
    direction: str
    faulty: bool | None

    def belongs_in(self, split: str) -> bool:
        return self.split == split and not (split == "train" and self.faulty)


@functools.lru_cache(2**15)  # a run parses each name several times
def parse_name(name: str) -> ClipName | None:
    """The fields of a clip's name (no folder or extension), or None if it is off the scheme."""
    match = _SCHEME.fullmatch(name_key(name))
    if match is None:
        return None
    split, drone, direction, label = match.groups()
    if label is None and split != "test":
        return None
    return ClipName(split, drone.upper(), direction, None if label is None else label != "normal")


def parse_names(names: list[str], split: str, source: Path) -> list[ClipName]:
    """Parse the names of one split, refusing those that do not belong in it."""
    parsed = [parse_name(name) for name in names]
    if strangers := [name for name, fields in zip(names, parsed, strict=True) if fields is None]:
        example = f"{split}_A_Back_{'' if split == 'test' else 'normal_'}000000"
        raise RotorearError(
            f"{source}: these names are not of the challenge's form, {example}. For recordings of "
            f"your own, use `rotorear enroll` and `rotorear scan`.{listing(strangers)}"
        )
    known = [fields for fields in parsed if fields]
    if misplaced := [
        name for name, fields in zip(names, known, strict=True) if not fields.belongs_in(split)
    ]:
        wanted = "healthy train" if split == "train" else split
        raise RotorearError(f"{source} must hold only {wanted} clips, but has:{listing(misplaced)}")
    counts = Counter(map(name_key, names))
    if repeated := sorted({name for name in names if counts[name_key(name)] > 1}):
        raise RotorearError(f"{source} has the same name more than once:{listing(repeated)}")
    return known


def list_split(folder: Path, split: str = "") -> list[Clip]:
    """The clips of one split, by default the first clip's, in the official code's order."""
    paths = sorted(find_audio(folder), key=lambda path: path.name)
    if not split:
        first = parse_name(paths[0].stem) if paths else None
        split = first.split if first else "train"
    if not paths:
        problem = "has no audio files" if folder.is_dir() else "is not a folder"
        raise RotorearError(
            f"{folder} {problem}. Point --{split}-dir at the {split} clips, or get some with "
            "`rotorear download` or `rotorear simulate data`. For DCASE's folders, give "
            "--layout dcase."
        )
    names = parse_names([path.stem for path in paths], split, folder)
    return [
        Clip(path.stem, path, name.drone, name.direction)
        for path, name in zip(paths, names, strict=True)
    ]
