"""Clips as the classifier's windows, in float16."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rotorear.classify.spectra import RATE, SECONDS
from rotorear.clips import Clip, Clips, read_clips
from rotorear.config import Settings


def decode(clips: list[Clip], settings: Settings, *, skip_bad: bool = False) -> Clips:
    skip_bad = skip_bad or settings.skip_bad
    return read_clips(
        clips, RATE, threads=settings.n_workers, skip_bad=skip_bad, seconds=SECONDS, lenient=True
    )


def to_half(windows: Tensor) -> Tensor:
    return windows.clamp(-6e4, 6e4).half()


def batches(clips: Clips, size: int) -> Iterator[Tensor]:
    return (to_half(torch.from_numpy(windows)) for windows in clips.batches(size))


def stack_windows(clips: Clips, spare: int = 0) -> Tensor:
    """All windows in one tensor, with room for `spare` more."""
    count = len(clips.owners)
    audio = torch.empty(count + spare, clips.window, dtype=torch.float16)
    for part, windows in zip(audio[:count].split(256), batches(clips, 256), strict=True):
        part.copy_(windows)
    return audio
