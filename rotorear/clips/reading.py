"""Decoding clips once, to find the bad ones and to turn the rest into rows."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import batched

import numpy as np

from rotorear.audio import Samples, read_windows, rebatch
from rotorear.clips.rows import Clip, Clips, FrontEnd, Rows, fingerprint
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import RotorearError, UnusableAudioError, UnusableClipsError, listing
from rotorear.runtime.progress import progress

log = logging.getLogger(__name__)

# Short clips stay in memory, up to a total that holds the whole challenge as audio, and several
# times that as features. The rest are read again whenever they are needed.
KEPT_WINDOWS_PER_CLIP = 8
KEPT_BYTES = 2**30
_CLIPS_AT_ONCE = 256
_WINDOWS_AT_ONCE = 32  # in the front end: a CPU is quickest within its caches

_Decoded = tuple[Rows, Iterable[Samples]]  # a clip, and its audio if it is short


def handle_unusable(errors: Sequence[UnusableAudioError], total: int, skip: bool) -> None:
    """Stop with a list of the unusable files or, if they may be skipped, only list them."""
    if not errors:
        return
    summary = f"{len(errors)} of {total} files are unusable"
    if len(errors) >= total:
        raise UnusableClipsError(f"{summary}:{listing(errors, 50)}")
    if not skip:
        advice = "Replace them, or leave them out with --skip-bad"
        raise UnusableClipsError(f"{summary}. {advice}:{listing(errors, 50)}")
    log.warning("%s and are left out:%s", summary, listing(errors, None))


def read_clips(
    clips: Sequence[Clip],
    rate: int,
    *,
    threads: int = 4,
    skip_bad: bool = False,
    seconds: float = WINDOW_SECONDS,
    lenient: bool = False,
    front_end: FrontEnd | None = None,
) -> Clips:
    """A window lasts `seconds`. If `lenient`, very short and silent clips are taken too."""
    window = round(seconds * rate)
    threads = max(1, min(threads, os.process_cpu_count() or 1))
    read = partial(read_windows, rate=rate, window=window, lenient=lenient)
    skipped: list[UnusableAudioError] = []

    def decode(task: Sequence[Clip]) -> list[_Decoded | UnusableAudioError]:
        return [_decode(clip, partial(read, clip.source)) for clip in task]

    def groups() -> Iterator[list[_Decoded]]:
        """The threads wait while the front end works on a group, so that it has all the cores."""
        with ThreadPoolExecutor(threads) as pool, progress("Reading", len(clips), "clip") as bar:
            for group in batched(clips, _CLIPS_AT_ONCE, strict=False):
                tasks = batched(group, max(1, len(group) // (4 * threads)), strict=False)
                outcomes = [outcome for done in pool.map(decode, tasks) for outcome in done]
                skipped.extend(x for x in outcomes if isinstance(x, UnusableAudioError))
                bar.update(len(group))
                yield [x for x in outcomes if not isinstance(x, UnusableAudioError)]

    rows = _to_rows(groups(), front_end)
    handle_unusable(skipped, len(clips), skip_bad)
    if not rows:
        raise RotorearError("There are no clips.")
    return Clips(rows, rate, window, front_end and front_end.key, skipped)


def apply_front_end(clips: Clips, front_end: FrontEnd) -> Clips:
    """Turn clips that were read as audio into a front end's rows."""
    decoded = [
        (rows, rows.blocks() if rows.windows <= KEPT_WINDOWS_PER_CLIP else ())
        for rows in clips.rows
    ]
    rows = _to_rows(batched(decoded, _CLIPS_AT_ONCE, strict=False), front_end)
    return replace(clips, rows=rows, front_end_key=front_end.key)


def _decode(clip: Clip, read: Callable[[], Iterable[Samples]]) -> _Decoded | UnusableAudioError:
    windows, kept = 0, []

    def count_and_keep(block: Samples) -> Samples:
        nonlocal windows
        windows += len(block)
        if windows <= KEPT_WINDOWS_PER_CLIP:
            kept.append(block)
        return block

    try:
        sound = fingerprint(map(count_and_keep, read()))
    except UnusableAudioError as error:
        return error
    return Rows(clip, sound, windows, read), kept if windows <= KEPT_WINDOWS_PER_CLIP else ()


def _to_rows(groups: Iterable[Sequence[_Decoded]], front_end: FrontEnd | None) -> list[Rows]:
    """Hold the short clips' rows while there is room, in one array for each group."""
    result, room = [], KEPT_BYTES
    for group in groups:
        audio = [block for _, blocks in group for block in blocks] if room > 0 else []
        kept = np.concatenate([*_features(audio.copy, front_end)]) if audio else np.empty(0, "f4")
        start, room = 0, room - kept.nbytes
        for rows, blocks in group:
            if audio and blocks:
                span = slice(start, start := start + rows.windows)
                result.append(rows._replace(blocks=partial(_view, kept, span)))
            else:
                result.append(rows._replace(blocks=partial(_features, rows.blocks, front_end)))
    return result


def _features(
    read: Callable[[], Iterable[Samples]], front_end: FrontEnd | None
) -> Iterable[Samples]:
    return map(front_end.apply, rebatch(read(), _WINDOWS_AT_ONCE)) if front_end else read()


def _view(kept: Samples, span: slice) -> list[Samples]:
    """Sliced only on demand: thousands of small, long-lived arrays would fragment the heap."""
    return [kept[span]]
