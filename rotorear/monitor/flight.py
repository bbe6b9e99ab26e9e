"""Which windows of a recording are steady flight. Only those are learnt from, and judged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from rotorear.audio import Source
from rotorear.errors import UnusableAudioError
from rotorear.lines import LineSpectra, sample
from rotorear.lines.bands import Profile
from rotorear.monitor.listening import Measures

Mask = NDArray[np.bool_]

_FAINTEST_LINES_DB = 0.7  # noise alone stays below this
# The more a window resembles the enrolled sound, the less of its line strength it needs: a fault
# may change the lines or bury them, but sound that has neither is something else.
_FAMILIAR, _CLEAR = 0.6, 0.65
_SIMILARITIES, _STRENGTH_NEEDED = (0.2, 0.33, _FAMILIAR), (_CLEAR, 0.5, 0.25)
_SPEEDS = 0.1  # similarity allows for rotors this much faster or slower
_QUIET_DB = 8  # this far under the recording's flying level, the drone is idling or off
_HUM_SHARE = 0.5
_CLIPPED_SHARE = 0.05  # a pure tone alone spends 3% of its time at its extremes
_SHORTEST_RUN = 3  # in windows, unless the recording itself is too short for that
_SHORTEST_FLIGHT = 4  # likewise, for all runs together


@dataclass(frozen=True)
class RotorSound:
    """How this drone's running rotors sound, loosely enough to take in a damaged one."""

    strength: float
    hums: bool  # it runs at a harmonic of the mains, so hum cannot be told from it
    pattern: list[float]

    @classmethod
    def of(cls, measures: Sequence[Measures], patterns: Sequence[Profile]) -> "RotorSound":
        """From recordings' windows that are loud and have strong lines: in the rest, the motors
        may be idling or off."""
        strength = np.concatenate([line_strength(own) for own in measures])
        strong = strength >= np.percentile(strength, 90) / 2
        by_recording = np.split(strong, np.cumsum([len(own) for own in measures])[:-1])
        strong &= np.concatenate(list(map(_is_loud, measures, by_recording)))
        hums = np.median(np.concatenate(measures)["mains"][strong]) > _HUM_SHARE / 2
        pattern = np.concatenate(patterns)[strong].mean(0)
        return cls(float(np.median(strength[strong])), bool(hums), pattern.tolist())

    def templates(self, lines: LineSpectra) -> Profile:
        """(bands, speeds): a window's similarity is its pattern's largest product with these."""
        speeds = torch.linspace(-_SPEEDS, _SPEEDS, 21, device=lines.hertz.device).exp()[:, None]
        pattern = lines.hertz.new_tensor(self.pattern).expand(len(speeds), 1, -1)
        moved = sample(pattern, lines.band_of(lines.hertz / speeds))[:, 0]
        return np.asarray(F.normalize(moved).T.cpu().numpy())


def line_strength(measures: Measures) -> NDArray[np.float32]:
    """The strength of the lines that each window shares with either neighbour."""
    links = measures["lasting"][1:]  # the first window has only been compared with itself
    return (
        np.maximum(np.append(0, links), np.append(links, 0)) if len(links) else measures["lasting"]
    )


def _is_loud(measures: Measures, in_flight: Mask) -> Mask:
    levels = measures["level"]
    flying_level = np.percentile(levels[in_flight], 75) if in_flight.any() else np.inf
    return np.asarray(levels > flying_level - _QUIET_DB)


def runs_of(mask: Mask) -> list[tuple[int, int]]:
    """The start and stop of each stretch of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def steady_flight(
    source: Source,
    measures: Measures,
    similarity: NDArray[np.float32],
    clipped: Sequence[float],
    sound: RotorSound,
) -> Mask:
    """The usable windows of steady flight. A recording that has none is refused."""
    strength = line_strength(measures)
    lines_needed = np.interp(similarity, _SIMILARITIES, _STRENGTH_NEEDED) * sound.strength
    running = strength >= np.maximum(lines_needed, _FAINTEST_LINES_DB)
    familiar = similarity >= _FAMILIAR
    running &= familiar | sound.hums | (measures["mains"] < _HUM_SHARE)
    if running.any():
        clearest = min(_CLEAR * sound.strength, strength[running].max())
        running &= familiar | _is_loud(measures, running & (strength >= clearest))
    running[1:-1] |= running[:-2] & running[2:]  # a knock or a gust does not stop the rotors
    steady = np.zeros_like(running)
    for start, stop in runs_of(running):
        if stop - start >= min(_SHORTEST_RUN, len(running) // 2):
            # Next to a stop lie the take-off and the landing.
            margin = int(stop - start > _SHORTEST_RUN)
            steady[start + margin * (start > 0) : stop - margin * (stop < len(running))] = True
    sound_enough = np.resize(clipped, len(steady)) < _CLIPPED_SHARE
    if np.mean(sound_enough[steady] if steady.any() else sound_enough) < 0.5:
        raise UnusableAudioError(source, "is badly clipped")
    if steady.sum() < min(_SHORTEST_FLIGHT, len(steady) / 2):
        raise UnusableAudioError(source, "has no running rotors")
    return steady & sound_enough
