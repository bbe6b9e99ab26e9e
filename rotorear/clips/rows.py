"""A set of clips and their rows. It can be sliced, so folds and seeds share the rows."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import Samples, Source, rebatch
from rotorear.errors import UnusableAudioError
from rotorear.storage.files import digest


class Condition(NamedTuple):
    drone: str = ""
    direction: str = ""


@dataclass(frozen=True)
class Clip:
    """Audio with a name and, where they are known, its drone and direction."""

    name: str
    source: Source
    drone: str = ""
    direction: str = ""

    @property
    def condition(self) -> Condition:
        return Condition(self.drone.upper(), self.direction.casefold())


class FrontEnd(NamedTuple):
    key: Hashable  # two with the same key give the same rows
    apply: Callable[[Samples], Samples]  # (n, samples) -> (n, ...) rows


class Rows(NamedTuple):
    """One clip's rows. `blocks` gives them from memory, or reads them again."""

    clip: Clip
    fingerprint: str
    windows: int
    blocks: Callable[[], Iterable[Samples]]


def fingerprint(blocks: Iterable[Samples]) -> str:
    """A digest of a sound, which a new name or a lossless container leaves alone."""
    sha256 = hashlib.sha256()
    for block in blocks:
        sha256.update(block[..., ::16].tobytes())
    return sha256.hexdigest()[:16]


@dataclass(frozen=True)
class Clips:
    """Clips that are known to decode. A row is a mono window, or a front end's features of it."""

    rows: Sequence[Rows]
    rate: int
    window: int  # in samples
    front_end_key: Hashable = None
    skipped: Sequence[UnusableAudioError] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Clip]:
        return (rows.clip for rows in self.rows)

    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> Clips:
        return replace(self, rows=[self.rows[n] for n in np.arange(len(self))[index]])

    @property
    def fingerprints(self) -> dict[str, str]:
        """Each clip's `fingerprint`, by its name."""
        by_name: dict[str, str] = {}
        for number, (clip, sound, *_) in enumerate(self.rows):
            by_name[f"{clip.name} ({number})" if clip.name in by_name else clip.name] = sound
        return by_name

    @property
    def digest(self) -> str:
        """One digest of all the names and sounds."""
        return digest(self.fingerprints)

    @property
    def digest_with_conditions(self) -> str:
        """The same with each clip's drone and direction: all that a detector can learn from."""
        return digest((self.digest, self.conditions))

    @property
    def owners(self) -> NDArray[np.int64]:
        """For each window, the index of its clip."""
        return np.repeat(np.arange(len(self)), [rows.windows for rows in self.rows])

    @property
    def starts(self) -> NDArray[np.intp]:
        """For each clip, the index of its first window."""
        return np.unique(self.owners, return_index=True)[1]

    @property
    def conditions(self) -> list[Condition]:
        """For each window, the condition of its clip."""
        return [rows.clip.condition for rows in self.rows for _ in range(rows.windows)]

    def mean_by_clip(self, values: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        """One value or vector a window -> one a clip."""
        sums = np.add.reduceat(values.astype(np.float64), self.starts)
        return np.asarray((sums.T / np.bincount(self.owners)).T)

    def batches(self, size: int) -> Iterator[Samples]:
        """All rows in order, as arrays of at most `size`."""
        return rebatch((block for rows in self.rows for block in rows.blocks()), size)
