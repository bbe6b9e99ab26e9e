"""Fresh training examples from a few clips."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rotorear.classify.spectra import Mels, Spectra
from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines import sample

_DECOY_SHARE = 0.4  # of the draws; less where real windows are so many that they outnumber them
_MIXED_SHARE = 0.6
_MIX_DB = (-20, 0)  # the added clip's level against the first's
_GAIN_DB = 10
_STRETCH = 0.15  # of the frequency axis: another engine speed, or another model
_COLOUR_DB = 4  # another microphone, distance or forest
_LIKENESS = (0.08, 0.2)  # of the lines within a class: from many sources to one machine
_LEAST_VARIED = 0.125
_MASK = 8  # the most bands, and frames, to either side of a hidden stripe's centre


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(len(like), 1, device=like.device)


def _gain(like: Tensor, low_db: float, high_db: float) -> Tensor:
    return (_uniform(like, low_db, high_db) / (2 * DB_PER_LOG)).exp()


def levels_of(audio: Tensor) -> Tensor:
    """(n, 1) standard deviations."""
    return torch.cat([part.float().std(1, keepdim=True) for part in audio.split(1024)])


def balanced_rows(labels: Tensor, decoys: int) -> Tensor:
    """Row numbers, repeated so that each class is as frequent. The decoys follow the labelled."""
    counts, share = labels.bincount(), min(_DECOY_SHARE, decoys / (decoys + len(labels)))
    weights = (1 - share) / len(counts) / counts[labels]
    weights = torch.cat([weights, torch.full((decoys,), share) / decoys])
    return torch.repeat_interleave((8 * weights / weights.min()).round().long())


def share_to_vary(lines: Tensor, labels: Tensor) -> float:
    """How many examples should get another pitch and colour, given each clip's steady lines.

    Chainsaws each have their own pitch, and varying it stands in for the saws not yet heard. One
    drone has the same lines in every clip, and a shift of them may be the very fault.
    """
    alike = []
    for label in labels.unique():
        own = F.normalize(lines[labels == label, 4:-4])  # the ends show the filters of any recorder
        pairs = max(1, len(own) * (len(own) - 1))
        alike.append((own.sum(0).square().sum() - own.square().sum()) / pairs)  # the mean cosine
    return float(np.interp(min(alike), _LIKENESS, (1, _LEAST_VARIED)))


class Augmenter:
    """Mixes and varies windows. `fetch` runs where the audio lies, which may be the host.

    The call itself has fixed shapes and reads nothing back, for CUDA graphs.
    """

    def __init__(
        self, audio: Tensor, labels: Tensor, background: bool, spectra: Spectra, varied: float = 1
    ) -> None:
        """Rows of `audio` past the `labels` are decoys, and count as class 0. A share `varied` of
        each batch gets another pitch and colour."""
        self.audio, self.spectra, self.varied = audio, spectra, varied
        self.labels = F.pad(labels, (0, len(audio) - len(labels)))
        # A label must survive the mix: so add the background or, without one, the same class.
        partner, counts = self.labels * (not background), labels.bincount()
        self.by_class, self.choices = labels.argsort(stable=True), counts[partner]
        self.first = (counts.cumsum(0) - counts)[partner]
        self.levels = levels_of(audio)
        # Silence is not turned up to match.
        self.quiet = 0.03 * self.levels[: len(labels)].median() + 1e-9

    def fetch(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """These windows, another to add to each, and the gain that matches it to the window."""
        drawn = torch.randint(2**31, rows.shape, device=rows.device) % self.choices[rows]
        others = self.by_class[self.first[rows] + drawn]
        matching = self.levels[rows] / self.levels[others].clamp(min=self.quiet)
        return self.audio[rows], self.audio[others], matching

    def __call__(self, own: Tensor, other: Tensor, matching: Tensor) -> Mels:
        """Mixup on what `fetch` gave: the first clip's label stands."""
        (count, samples), device = own.shape, own.device
        starts = torch.randint(samples, (count,), device=device)
        rolled = own.repeat(1, 2).unfold(1, samples, 1)[torch.arange(count, device=device), starts]
        share = matching * _gain(own, *_MIX_DB) * (_uniform(own, 0, 1) < _MIXED_SHARE)
        mixed = torch.addcmul(rolled.float(), share, other.float())
        mels = self.spectra(mixed.mul_(_gain(own, -_GAIN_DB, _GAIN_DB)))
        varied = torch.arange(count, device=device)[:, None] < self.varied * count
        stretch = 1 + varied * _uniform(own, -_STRETCH, _STRETCH)
        colour = varied[..., None] * _COLOUR_DB * torch.randn(count, 1, 5, device=device)
        return Mels(*(_vary(mel, stretch, colour) for mel in mels))


def _vary(mel: Tensor, stretch: Tensor, colour: Tensor) -> Tensor:
    bands = mel.shape[2]
    pivot = -0.15 * bands  # below the first band, so that the lowest ones move too
    positions = (torch.arange(bands, device=mel.device) - pivot) * stretch + pivot
    return sample(mel, positions) + F.interpolate(colour, bands, mode="linear", align_corners=True)


def spec_augment(mel: Tensor) -> Tensor:
    """Replace a few frames and a few bands with the mean."""
    frames, bands = (
        (torch.arange(size, device=mel.device) - _uniform(mel, 0, size)).abs()
        < _uniform(mel, 0, _MASK)
        for size in mel.shape[1:]
    )
    return torch.where(frames[:, :, None] | bands[:, None], mel.mean((1, 2), keepdim=True), mel)
