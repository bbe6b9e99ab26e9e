"""A checked set of clips: what every detector is fitted on and scores."""

import hashlib
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import Samples, Source, read_windows, rebatch
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import RotorearError, UnusableAudioError, listing
from rotorear.progress import progress

log = logging.getLogger(__name__)

# Short clips stay decoded, up to a total that holds the whole challenge. The rest are read again.
_KEPT_WINDOWS_PER_CLIP = 8
_KEPT_BYTES = 2**30
_CLIPS_PER_TASK = 32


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


class _Decoded(NamedTuple):
    clip: Clip
    windows: int
    fingerprint: str
    audio: Samples | None


def fingerprint(blocks: Iterable[Samples]) -> str:
    """A digest of a sound, which a new name or a lossless container leaves alone."""
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block[..., ::16].tobytes())
    return digest.hexdigest()[:16]


def handle_unusable(errors: Sequence[UnusableAudioError], total: int, skip: bool) -> None:
    """Stop with a list of the unusable files or, if they may be skipped, only list them."""
    summary, others = f"{len(errors)} of {total} files are unusable", len(errors) < total
    if errors and not (skip and others):
        advice = ". Replace them, or leave them out with --skip-bad" * others
        raise RotorearError(f"{summary}{advice}:{listing(errors, 50)}")
    if errors:
        log.warning("%s and are left out:%s", summary, listing(errors, None))


class Clips:
    """Clips that are known to decode, as mono windows at one rate."""

    def __init__(
        self,
        clips: Sequence[Clip],
        rate: int,
        *,
        threads: int = 4,
        skip_bad: bool = False,
        seconds: int = WINDOW_SECONDS,
        lenient: bool = False,
    ) -> None:
        """A window lasts `seconds`. If `lenient`, very short and silent clips are taken too."""
        self.rate = rate
        self.window = seconds * rate
        self._lenient = lenient
        self._decoded: list[_Decoded] = []
        self.skipped: list[UnusableAudioError] = []
        room = _KEPT_BYTES
        for outcome in self._decode_all(clips, threads):
            if isinstance(outcome, UnusableAudioError):
                self.skipped.append(outcome)
                continue
            room -= 0 if outcome.audio is None else outcome.audio.nbytes
            self._decoded.append(outcome if room >= 0 else outcome._replace(audio=None))
        handle_unusable(self.skipped, len(clips), skip_bad)
        if not self._decoded:
            raise RotorearError("There are no clips.")

    def __len__(self) -> int:
        return len(self._decoded)

    def __iter__(self) -> Iterator[Clip]:
        return (decoded.clip for decoded in self._decoded)

    @property
    def fingerprints(self) -> dict[str, str]:
        """Each clip's `fingerprint`, by its name."""
        found: dict[str, str] = {}
        for number, (clip, _, sound, _) in enumerate(self._decoded):
            found[f"{clip.name} ({number})" if clip.name in found else clip.name] = sound
        return found

    @property
    def digest(self) -> str:
        """One digest of all the names and sounds."""
        return hashlib.sha256(repr(self.fingerprints).encode()).hexdigest()

    @property
    def owners(self) -> NDArray[np.int64]:
        """For each window, the index of its clip."""
        return np.repeat(np.arange(len(self)), [decoded.windows for decoded in self._decoded])

    @property
    def starts(self) -> NDArray[np.intp]:
        """For each clip, the index of its first window."""
        return np.unique(self.owners, return_index=True)[1]

    @property
    def conditions(self) -> list[Condition]:
        """For each window, the condition of its clip."""
        return [d.clip.condition for d in self._decoded for _ in range(d.windows)]

    def mean_by_clip(self, values: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        """One value a window -> one value a clip."""
        owners = self.owners
        return np.asarray(np.bincount(owners, values) / np.bincount(owners))

    def batches(self, size: int) -> Iterator[Samples]:
        """All windows in order, as arrays of at most (size, window)."""
        per_clip = (self._read(d.clip) if d.audio is None else [d.audio] for d in self._decoded)
        return rebatch(itertools.chain.from_iterable(per_clip), size)

    def _read(self, clip: Clip) -> Iterator[Samples]:
        return read_windows(clip.source, self.rate, self.window, lenient=self._lenient)

    def _decode_all(
        self, clips: Sequence[Clip], threads: int
    ) -> Iterator[_Decoded | UnusableAudioError]:
        size = max(1, min(_CLIPS_PER_TASK, len(clips) // (4 * threads + 1)))
        tasks = [clips[start : start + size] for start in range(0, len(clips), size)]
        with (
            ThreadPoolExecutor(max(threads, 1)) as pool,
            progress("Reading", len(clips), "clip") as bar,
        ):
            for outcomes in pool.map(lambda task: [self._decode(clip) for clip in task], tasks):
                bar.update(len(outcomes))
                yield from outcomes

    def _decode(self, clip: Clip) -> _Decoded | UnusableAudioError:
        windows, kept = 0, []

        def note(block: Samples) -> Samples:
            nonlocal windows
            windows += len(block)
            if windows <= _KEPT_WINDOWS_PER_CLIP:
                kept.append(block)
            return block

        try:
            sound = fingerprint(map(note, self._read(clip)))
        except UnusableAudioError as error:
            return error
        audio = np.concatenate(kept) if windows <= _KEPT_WINDOWS_PER_CLIP else None
        return _Decoded(clip, windows, sound, audio)
