"""Decoding clips once, to find the bad ones and to turn the rest into rows."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from rotorear.audio import Samples, Source, read_windows, rebatch
from rotorear.clips.rows import Clip, Clips, FrontEnd, Rows, fingerprint
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import RotorearError, UnusableAudioError, listing
from rotorear.runtime.progress import progress

log = logging.getLogger(__name__)

# Short clips stay in memory, up to a total that holds the whole challenge as audio, and several
# times that as features. The rest are read again.
KEPT_WINDOWS_PER_CLIP = 8
KEPT_BYTES = 2**30
_CLIPS_AT_ONCE = 256
_WINDOWS_AT_ONCE = 32  # in the front end: a CPU is quickest within its caches

Item = TypeVar("Item")
_Fresh = tuple[Rows, Iterable[Samples]]  # a clip, and its audio if it is short


def handle_unusable(errors: Sequence[UnusableAudioError], total: int, skip: bool) -> None:
    """Stop with a list of the unusable files or, if they may be skipped, only list them."""
    summary, others = f"{len(errors)} of {total} files are unusable", len(errors) < total
    if errors and not (skip and others):
        advice = ". Replace them, or leave them out with --skip-bad" * others
        raise RotorearError(f"{summary}{advice}:{listing(errors, 50)}")
    if errors:
        log.warning("%s and are left out:%s", summary, listing(errors, None))


def spare_cores(wanted: int) -> int:
    """How many may decode at once. Without a core to spare, more of them only get in the way."""
    return max(1, min(wanted, (os.cpu_count() or 1) - 1))


def read_clips(
    clips: Sequence[Clip],
    rate: int,
    *,
    threads: int = 4,
    skip_bad: bool = False,
    seconds: float = WINDOW_SECONDS,
    lenient: bool = False,
    front_end: FrontEnd | None = None,
    decoded: dict[Source, Samples] | None = None,
) -> Clips:
    """A window lasts `seconds`. If `lenient`, very short and silent clips are taken too.

    Clips whose windows are in `decoded` are taken out of it, instead of being read.
    """
    window, threads = round(seconds * rate), spare_cores(threads)
    skipped: list[UnusableAudioError] = []

    def decode(task: Sequence[Clip]) -> list[_Fresh | UnusableAudioError]:
        read = partial(read_windows, rate=rate, window=window, lenient=lenient)
        ready = decoded or {}
        return [_decode(c, partial(read, c.source), ready.pop(c.source, None)) for c in task]

    def groups() -> Iterator[list[_Fresh]]:
        """The threads rest while a group is used, and leave the cores to that."""
        with ThreadPoolExecutor(threads) as pool, progress("Reading", len(clips), "clip") as bar:
            for group in _split(clips, _CLIPS_AT_ONCE):
                tasks = _split(group, max(1, len(group) // (4 * threads)))
                outcomes = [outcome for done in pool.map(decode, tasks) for outcome in done]
                skipped.extend(x for x in outcomes if isinstance(x, UnusableAudioError))
                bar.update(len(group))
                yield [x for x in outcomes if not isinstance(x, UnusableAudioError)]

    rows = _keep(groups(), front_end)
    handle_unusable(skipped, len(clips), skip_bad)
    if not rows:
        raise RotorearError("There are no clips.")
    return Clips(rows, rate, window, front_end and front_end.key, skipped)


def through(clips: Clips, front_end: FrontEnd) -> Clips:
    """Clips that were read as audio, as a front end's rows."""
    fresh = [
        (own, own.blocks() if own.windows <= KEPT_WINDOWS_PER_CLIP else ()) for own in clips.rows
    ]
    rows = _keep(_split(fresh, _CLIPS_AT_ONCE), front_end)
    return replace(clips, rows=rows, front_end_key=front_end.key)


def _decode(
    clip: Clip, read: Callable[[], Iterable[Samples]], ready: Samples | None
) -> _Fresh | UnusableAudioError:
    windows, kept = 0, []

    def note(block: Samples) -> Samples:
        nonlocal windows
        windows += len(block)
        if windows <= KEPT_WINDOWS_PER_CLIP:
            kept.append(block)
        return block

    try:
        sound = fingerprint(map(note, read() if ready is None else [ready]))
    except UnusableAudioError as error:
        return error
    return Rows(clip, sound, windows, read), kept if windows <= KEPT_WINDOWS_PER_CLIP else ()


def _keep(groups: Iterable[Sequence[_Fresh]], front_end: FrontEnd | None) -> list[Rows]:
    """Hold the short clips' rows while there is room, in one array for each group."""

    def rows_of(read: Callable[[], Iterable[Samples]]) -> Iterable[Samples]:
        return map(front_end.apply, rebatch(read(), _WINDOWS_AT_ONCE)) if front_end else read()

    result, room = [], KEPT_BYTES
    for group in groups:
        audio = [block for _, blocks in group for block in blocks] if room > 0 else []
        kept, start = np.concatenate([*rows_of(audio.copy)]) if audio else np.empty(0, "f4"), 0
        room -= kept.nbytes
        for own, blocks in group:
            if audio and blocks:
                span = slice(start, start := start + own.windows)
                result.append(own._replace(blocks=partial(_view, kept, span)))
            else:
                result.append(own._replace(blocks=partial(rows_of, own.blocks)))
    return result


def _view(kept: Samples, span: slice) -> list[Samples]:
    """Made when it is needed: many small arrays would pin the memory freed between them."""
    return [kept[span]]


def _split(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
