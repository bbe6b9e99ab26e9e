"""The CNN: about a million parameters, most of them where they cost the least arithmetic."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.classify.features import FINE_BANDS, limit_range
from rotorear.lines import smoother

_CHANNELS = (2, 16, 32, 64, 128)


class Cnn(nn.Module):
    """(n, frames, FINE_BANDS) in dB -> (n, classes) logits."""

    blur: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("blur", smoother(FINE_BANDS, 3), persistent=False)
        layers: list[nn.Module] = []
        bands = FINE_BANDS
        for inputs, outputs in itertools.pairwise(_CHANNELS):
            height = 3 if layers else 5
            conv = nn.Conv2d(inputs, outputs, (3, height), 2, (1, height // 2), bias=False)
            layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
            bands = (bands + 1) // 2
        self.convolutions = nn.Sequential(*layers)
        pooled = 2 * _CHANNELS[-1] * bands
        logits = 1 if classes == 2 else classes
        self.head = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(pooled, 512), nn.ReLU(), nn.Linear(512, logits)
        )

    def forward(self, mel: Tensor) -> Tensor:
        mel = limit_range(mel)
        mel = mel - mel.mean((1, 2), keepdim=True)
        # The second channel is the fine structure alone, where an engine's harmonics show.
        image = torch.stack([mel / 15, (mel - mel @ self.blur) / 4], dim=3).permute(0, 3, 1, 2)
        maps = self.convolutions(image)  # (n, channels, frames, bands)
        logits: Tensor = self.head(torch.cat([maps.mean(2), maps.amax(2)], dim=1).flatten(1))
        # Of two classes the first has logit 0, which makes the softmax a sigmoid.
        return F.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
