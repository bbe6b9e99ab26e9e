"""Any source as blocks of checked samples."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from rotorear.audio.damage import Damage
from rotorear.audio.finding import warn_once
from rotorear.audio.sources import Block, Recording, Samples, Source, Stream
from rotorear.errors import UnusableAudioError

_BLOCK_SECONDS = 10
_MOST_LOST_SECONDS, _MOST_LOST_SHARE = 8, 0.25
_MAX_AMPLITUDE = 2.0**32  # past any integer scale, and short of overflowing a power spectrum


def rebatch(blocks: Iterable[Samples], size: int, *, copy: bool = True) -> Iterator[Samples]:
    """The rows of consecutive arrays, as arrays of at most `size` rows."""
    parts: list[Samples] = []
    room = size
    for block in blocks:
        while len(block) >= room:
            yield np.concatenate([*parts, block[:room]])
            parts, block, room = [], block[room:], size
        parts.append(block)
        room -= len(block)
    if room < size:
        yield np.concatenate(parts) if copy or len(parts) > 1 else parts[0]


def runs_by_format(blocks: Iterable[Block]) -> Iterator[tuple[Iterator[Samples], int, int]]:
    """Each stretch of one rate and one number of channels: its samples, then those two."""
    for form, run in itertools.groupby(blocks, lambda block: (block[1], block[0].shape[1])):
        yield (samples for samples, _ in run), *form


def read_blocks(source: Source, damage: Damage | None = None) -> Iterator[Block]:
    """Consecutive (frames, channels) blocks of finite samples as stored, each with its rate.

    A stream's blocks come as they arrive. Others last 10 s, except at the end and where joined
    files change their rate or channels. A caller that passes `damage` judges the losses itself, and
    gets a player's times: silence stands in until a video's sound starts.
    """
    noted = Damage() if damage is None else damage
    if isinstance(source, Recording):
        blocks = source.blocks(_BLOCK_SECONDS)
    else:
        from rotorear.audio.decoding import decode  # FFmpeg takes 50 ms to load

        blocks = decode(source, noted, from_zero=damage is not None)
    for run, rate, _ in runs_by_format(blocks):
        size = _BLOCK_SECONDS * rate
        for block in run if isinstance(source, Stream) else rebatch(run, size, copy=False):
            if not -_MAX_AMPLITUDE < block.min() <= block.max() < _MAX_AMPLITUDE:
                raise UnusableAudioError(source, "has NaN, infinite or absurdly large samples")
            yield block, rate
    if damage is None and noted:
        if noted.lost >= min(_MOST_LOST_SECONDS, _MOST_LOST_SHARE * (noted.decoded + noted.lost)):
            raise UnusableAudioError(source, str(noted))
        warn_once(f"{source} {noted}.")
