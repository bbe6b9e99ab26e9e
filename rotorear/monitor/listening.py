"""Streaming a recording, and measuring what tells a flight from its surroundings."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rotorear.audio import Samples, Source, read_blocks, read_windows, rebatch
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import UnusableAudioError
from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines import FINE, LineSpectra
from rotorear.lines.bands import Profile, profiles
from rotorear.runtime.device import batch_size
from rotorear.runtime.progress import progress

# A record for each window.
MEASURES = [
    ("level", "f4"),  # in dB
    ("lasting", "f4"),  # the strength, in dB, of the lines that it shares with the window before
    ("mains", "f4"),  # the share of its power that is mains hum
]
Measures = NDArray[np.void]

_LEVEL = 0.05  # every window is brought to this, so that no detector can go by loudness
_ROTOR_LINES_BELOW_HZ = 3500  # higher up are insects, and the edges of codecs' filters
_STEADY = 0.3  # two windows of speech share some lines too, but a smaller part than this
_MAINS_HZ = (50, 60)
_MAINS_HARMONICS = 12
_RAIL = 0.0005  # a sample this near either extreme, as a share of their distance, is at the rail


@dataclass(frozen=True)
class WindowBatch:
    """A batch of windows."""

    audio: Tensor  # (n, samples), at one level
    spectra: Tensor  # their `LineSpectra`
    measures: Measures
    pattern: Profile  # (n, bands): the lines, as unit vectors
    profile: Profile  # (n, bands): the lines, in dB above the floor


class Listener:
    """Iterates over one recording. Once through, `seconds` and `clipped` are known."""

    def __init__(self, source: Source, lines: LineSpectra, rate: int) -> None:
        self.source, self.lines, self.rate = source, lines, rate
        self.seconds = 0.0
        self.clipped = array("f")  # each window's share of samples at the rails
        self._previous: Tensor | None = None

    def __iter__(self) -> Iterator[WindowBatch]:
        device = self.lines.hertz.device
        windows = read_windows(self.source, self.rate, WINDOW_SECONDS * self.rate, self._blocks())
        with progress(str(self.source), None, "s") as bar:
            for batch in rebatch(windows, batch_size(device)):
                yield self._measure(torch.from_numpy(batch).to(device))
                bar.update(WINDOW_SECONDS * len(batch))

    def _blocks(self) -> Iterator[tuple[Samples, int]]:
        """Clipping shows only before channels are mixed and the rate is changed."""
        for block, rate in read_blocks(self.source):
            if rate < self.rate:  # the missing treble would pass for a fault
                raise UnusableAudioError(
                    self.source, f"is sampled at {rate} Hz; the model needs {self.rate} Hz or more"
                )
            self.seconds += len(block) / rate
            for start in range(0, len(block), WINDOW_SECONDS * rate):
                piece = block[start : start + WINDOW_SECONDS * rate].ravel()
                low, high = piece.min(), piece.max()
                margin = _RAIL * (high - low)
                # Zeros at an extreme are a dead channel or a dropout, not a rail.
                at_rails = np.count_nonzero(piece >= high - margin) if high else 0
                at_rails += np.count_nonzero(piece <= low + margin) if low else 0
                self.clipped.append(at_rails / len(piece))
            yield block, rate

    @torch.no_grad()
    def _measure(self, audio: Tensor) -> WindowBatch:
        audio = audio - audio.mean(1, keepdim=True)
        loudness = audio.square().mean(1, keepdim=True).sqrt() + 1e-9
        audio = audio * (_LEVEL / loudness)
        spectra = self.lines(audio)
        prominence = DB_PER_LOG * self.lines.prominence(self.lines.at_speed(spectra))[:, FINE]
        pattern = prominence * (self.lines.hertz < _ROTOR_LINES_BELOW_HZ)
        # Rotors leave the same lines in one window as in the next; wind, knocks and voices do not.
        before = torch.cat(
            [pattern[:1] if self._previous is None else self._previous, pattern[:-1]]
        )
        self._previous = pattern[-1:]
        lasting = (pattern * before).mean(1).clamp(min=0).sqrt()
        lasting = lasting * (F.cosine_similarity(pattern, before) > _STEADY)
        measures = torch.stack([20 * loudness[:, 0].log10(), lasting, _mains_share(audio)], dim=1)
        unit_pattern = F.normalize(pattern).cpu().numpy()
        return WindowBatch(
            audio,
            spectra,
            measures.cpu().numpy().view(MEASURES)[:, 0],
            unit_pattern,
            profiles(self.lines, spectra),
        )


def _mains_share(audio: Tensor) -> Tensor:
    """The share of each window's power within half a hertz of the mains frequency's harmonics."""
    spectrum = torch.fft.rfft(audio)
    harmonics = WINDOW_SECONDS * torch.arange(1, _MAINS_HARMONICS + 1)[:, None]
    shares = [
        spectrum[:, (hz * harmonics + torch.arange(-1, 2)).flatten()].abs().square().sum(1)
        for hz in _MAINS_HZ
    ]
    return torch.maximum(*shares) / (audio.shape[1] ** 2 * _LEVEL**2 / 2)
