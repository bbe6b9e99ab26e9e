"""Augmentation: many different training examples from a few clips."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rotorear.classify.features import Features, Mels
from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines import sample

_DECOY_SHARE = 0.4  # of the draws; less where real windows are so many that they outnumber them
_MIXED_SHARE = 0.6
_MIX_DB = (-20, 0)  # the added clip's level against the first's
_GAIN_DB = 10
_STRETCH = 0.15  # of the frequency axis: another engine speed, or another model
_EQ_DB = 4  # of a random equaliser: another microphone, distance or forest
_TONE_SIMILARITY = (0.08, 0.2)  # mean cosine within a class: of many sources; of one machine
_MIN_VARIED = 0.125
_MAX_MASK = 8  # half the width of a masked stripe, in bands or frames


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(len(like), 1, device=like.device)


def _gain(like: Tensor, low_db: float, high_db: float) -> Tensor:
    return (_uniform(like, low_db, high_db) / (2 * DB_PER_LOG)).exp()


def levels_of(audio: Tensor) -> Tensor:
    """(n, 1) standard deviations."""
    return torch.cat([part.float().std(1, keepdim=True) for part in audio.split(1024)])


def balanced_rows(labels: Tensor, decoys: int) -> Tensor:
    """Row numbers, repeated so that each class is as frequent. Decoys are the last rows."""
    counts, share = labels.bincount(), min(_DECOY_SHARE, decoys / (decoys + len(labels)))
    weights = (1 - share) / len(counts) / counts[labels]
    weights = torch.cat([weights, torch.full((decoys,), share) / decoys])
    return torch.repeat_interleave((8 * weights / weights.min()).round().long())


def share_to_vary(tones: Tensor, labels: Tensor) -> float:
    """The share of examples to get another pitch and equaliser, given each clip's steady tones.

    Chainsaws each have their own pitch, and varying it stands in for the saws not yet recorded. One
    drone has the same tones in every clip, and a shift of them may be the fault itself.
    """
    mean_cosines = []
    for label in labels.unique():
        unit = F.normalize(tones[labels == label, 4:-4])  # the end bands show the recorder's filter
        pairs = max(1, len(unit) * (len(unit) - 1))
        mean_cosines.append((unit.sum(0).square().sum() - unit.square().sum()) / pairs)
    return float(np.interp(min(mean_cosines), _TONE_SIMILARITY, (1, _MIN_VARIED)))


class Augmenter:
    """Mixes and varies windows. `fetch` runs where the audio is stored, which may be the CPU."""

    def __init__(
        self, audio: Tensor, labels: Tensor, background: bool, features: Features, varied: float = 1
    ) -> None:
        """Rows of `audio` past the `labels` are decoys, and count as class 0. A share `varied` of
        each batch gets another pitch and equaliser."""
        self.audio, self.features, self.varied = audio, features, varied
        self.labels = F.pad(labels, (0, len(audio) - len(labels)))
        # A label must survive the mix: so add the background or, without one, the same class.
        partner = torch.zeros_like(self.labels) if background else self.labels
        counts = labels.bincount()
        self.by_class, self.choices = labels.argsort(stable=True), counts[partner]
        self.first = (counts.cumsum(0) - counts)[partner]
        self.levels = levels_of(audio)
        self.min_level = 0.03 * self.levels[: len(labels)].median() + 1e-9  # or silence is boosted

    def fetch(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """These windows, a second one to mix into each, and the gain that makes it as loud."""
        drawn = torch.randint(2**31, rows.shape, device=rows.device) % self.choices[rows]
        others = self.by_class[self.first[rows] + drawn]
        level_ratio = self.levels[rows] / self.levels[others].clamp(min=self.min_level)
        return self.audio[rows], self.audio[others], level_ratio

    def __call__(self, audio: Tensor, other: Tensor, level_ratio: Tensor) -> Mels:
        """Shift, mix and vary what `fetch` gave. The first window's label stands."""
        (n, samples), device = audio.shape, audio.device
        starts = torch.randint(samples, (n,), device=device)
        shifted = audio.repeat(1, 2).unfold(1, samples, 1)[torch.arange(n, device=device), starts]
        share = level_ratio * _gain(audio, *_MIX_DB) * (_uniform(audio, 0, 1) < _MIXED_SHARE)
        mixed = torch.addcmul(shifted.float(), share, other.float())
        mels = self.features(mixed.mul_(_gain(audio, -_GAIN_DB, _GAIN_DB)))
        varied = torch.arange(n, device=device)[:, None] < self.varied * n
        stretch = 1 + varied * _uniform(audio, -_STRETCH, _STRETCH)
        gains_db = varied[..., None] * _EQ_DB * torch.randn(n, 1, 5, device=device)
        return Mels(*(_shift_and_equalise(mel, stretch, gains_db) for mel in mels))


def _shift_and_equalise(mel: Tensor, stretch: Tensor, gains_db: Tensor) -> Tensor:
    bands = mel.shape[2]
    pivot = -0.15 * bands  # below the first band, so that the lowest ones move too
    positions = (torch.arange(bands, device=mel.device) - pivot) * stretch + pivot
    equaliser = F.interpolate(gains_db, bands, mode="linear", align_corners=True)
    return sample(mel, positions) + equaliser


def spec_augment(mel: Tensor) -> Tensor:
    """Replace a few frames and a few bands with the mean."""
    frames, bands = (
        (torch.arange(size, device=mel.device) - _uniform(mel, 0, size)).abs()
        < _uniform(mel, 0, _MAX_MASK)
        for size in mel.shape[1:]
    )
    return torch.where(frames[:, :, None] | bands[:, None], mel.mean((1, 2), keepdim=True), mel)
