"""Fresh training examples from a few clips."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rotorear.classify.spectra import Mels, Spectra
from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines import sample

_RARE_SHARE = 0.3  # the rarer class is drawn at least this often
_MIXED_SHARE = 0.6
_MIX_DB = (-20, 0)  # the background clip's level against the first's
_GAIN_DB = 10
_STRETCH = 0.12  # of the frequency axis: another engine speed, or another model
_COLOUR_DB = 4  # another microphone, distance or forest
_MASK = 8  # the most bands, and frames, to either side of a hidden stripe's centre


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(len(like), 1, device=like.device)


def _gain(like: Tensor, low_db: float, high_db: float) -> Tensor:
    return (_uniform(like, low_db, high_db) / (2 * DB_PER_LOG)).exp()


def balanced_rows(positive: Tensor) -> Tensor:
    """Row numbers, with those of the rarer class repeated."""
    rare, common = sorted((positive.nonzero()[:, 0], (~positive).nonzero()[:, 0]), key=len)
    repeats = round(_RARE_SHARE / (1 - _RARE_SHARE) * len(common) / len(rare))
    return torch.cat([common, rare.repeat(max(1, repeats))])


class Augmenter:
    """Mixes and varies windows. `fetch` runs where the audio lies, which may be the host.

    The call itself has fixed shapes and reads nothing back, for CUDA graphs.
    """

    def __init__(self, audio: Tensor, positive: Tensor, spectra: Spectra) -> None:
        self.audio, self.spectra = audio, spectra
        self.backgrounds = (~positive).nonzero()[:, 0]
        self.levels = torch.cat([part.float().std(1, keepdim=True) for part in audio.split(1024)])
        self.quiet = 0.03 * self.levels.median() + 1e-9  # silence is not turned up to match

    def fetch(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """These windows, a background for each, and the gain that matches it to the window."""
        drawn = torch.randint(len(self.backgrounds), rows.shape, device=rows.device)
        others = self.backgrounds[drawn]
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
        stretch = 1 + _uniform(own, -_STRETCH, _STRETCH)
        colour = _COLOUR_DB * torch.randn(count, 1, 5, device=device)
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
