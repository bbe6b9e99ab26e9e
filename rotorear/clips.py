"""A checked set of clips: what every detector is fitted on and scores."""

import hashlib
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import Samples, Source, read_windows, rebatch
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import RotorearError, UnusableAudioError, listing
from rotorear.runtime.progress import progress

log = logging.getLogger(__name__)

# Short clips stay in memory, up to a total that holds the whole challenge as audio, and several
# times that as features. The rest are read again.
_KEPT_WINDOWS_PER_CLIP = 8
_KEPT_BYTES = 2**30
_CLIPS_AT_ONCE = 256
_WINDOWS_AT_ONCE = 32  # in the front end: a CPU is quickest within its caches

FrontEnd = Callable[[Samples], Samples]  # (n, samples) -> (n, ...) features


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
    audio: Samples | None  # of a short clip, on its way to the store
    place: int | None = None  # of its first row in the store


class _Store:
    """Rows in one array, whose pages cost nothing until they are filled. Many small arrays, even
    views, would pin the memory that was freed between them."""

    def __init__(self, most: int) -> None:
        self._most, self._array = most, np.empty(0, np.float32)
        self.used = 0

    def fill(self, blocks: Iterator[Samples]) -> None:
        """Append blocks, and stop asking for them once there is no room."""
        while not 0 < self.used == len(self._array) and (block := next(blocks, None)) is not None:
            if not self.used:
                capacity = max(1, min(self._most, _KEPT_BYTES // block[0].nbytes))
                self._array = np.empty((capacity, *block.shape[1:]), block.dtype)
            space = self._array[self.used : self.used + len(block)]
            space[:] = block[: len(space)]
            self.used += len(space)

    def __getitem__(self, rows: slice) -> Samples:
        return self._array[rows]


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
        front_end: FrontEnd | None = None,
    ) -> None:
        """A window lasts `seconds`. If `lenient`, very short and silent clips are taken too.

        With a `front_end`, what it makes of each window takes the place of the audio.
        """
        self.front_end = front_end
        self.rate = rate
        self.window = seconds * rate
        self._lenient = lenient
        self._decoded: list[_Decoded] = []
        self.skipped: list[UnusableAudioError] = []
        self._store = _Store(_KEPT_WINDOWS_PER_CLIP * len(clips))
        for group in self._decode_all(clips, threads):
            self.skipped += [error for error in group if isinstance(error, UnusableAudioError)]
            self._add([decoded for decoded in group if isinstance(decoded, _Decoded)])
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
        for number, (clip, _, sound, *_) in enumerate(self._decoded):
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
        """All windows in order, or their features, as arrays of at most `size` rows."""

        def blocks() -> Iterator[Samples]:
            for _, neighbours in itertools.groupby(self._decoded, lambda d: d.place is None):
                run = list(neighbours)
                if (start := run[0].place) is None:
                    audio = (block for decoded in run for block in self._read(decoded.clip))
                    yield from self._features(audio, size)
                else:
                    yield self._store[start : start + sum(decoded.windows for decoded in run)]

        return rebatch(blocks(), size)

    def _add(self, group: list[_Decoded]) -> None:
        """Take in some clips, and move the short ones into the store while it has room."""
        audio = (decoded.audio for decoded in group if decoded.audio is not None)
        place = self._store.used
        self._store.fill(self._features(audio, _WINDOWS_AT_ONCE))
        for decoded in group:
            short = decoded.audio is not None
            stored = short and place + decoded.windows <= self._store.used
            self._decoded.append(decoded._replace(audio=None, place=place if stored else None))
            place += decoded.windows * short

    def _features(self, audio: Iterable[Samples], size: int) -> Iterator[Samples]:
        return map(self.front_end, rebatch(audio, size)) if self.front_end else iter(audio)

    def _read(self, clip: Clip) -> Iterator[Samples]:
        return read_windows(clip.source, self.rate, self.window, lenient=self._lenient)

    def _decode_all(
        self, clips: Sequence[Clip], threads: int
    ) -> Iterator[list[_Decoded | UnusableAudioError]]:
        """Groups of outcomes. The threads rest while one is used, and leave the cores to that."""
        threads = max(threads, 1)
        with ThreadPoolExecutor(threads) as pool, progress("Reading", len(clips), "clip") as bar:
            for start in range(0, len(clips), _CLIPS_AT_ONCE):
                group = clips[start : start + _CLIPS_AT_ONCE]
                size = max(1, len(group) // (4 * threads))
                tasks = [group[n : n + size] for n in range(0, len(group), size)]
                outcomes = []
                for done in pool.map(lambda task: list(map(self._decode, task)), tasks):
                    outcomes += done
                    bar.update(len(done))
                yield outcomes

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
