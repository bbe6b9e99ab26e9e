"""The classifier's two members: boosted trees, through XGBoost on the CPU, and a CNN."""

import itertools
from typing import Any

import numpy as np
import torch  # before xgboost: in the other order, their OpenMP libraries crash on Apple silicon
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.classify.features import FINE_BANDS, limit_range
from rotorear.errors import RotorearError, import_extra
from rotorear.lines import smoother
from rotorear.runtime.progress import progress

_TREE_OPTIONS = {"max_depth": 4, "subsample": 0.5, "colsample_bytree": 0.2, "max_bin": 64}
_MAX_RATE = 0.3
_CHANNELS = (2, 16, 32, 64, 128)


def import_xgboost() -> Any:
    """The only import of xgboost, with a remedy for each way that it fails."""
    try:
        xgboost = import_extra("xgboost", "classify")
    except ValueError as error:  # its XGBoostError, which cannot be imported to be caught
        raise RotorearError(
            "xgboost cannot load its library, most often for want of OpenMP. On macOS, run "
            f"`brew install libomp`. It says: {str(error).strip().splitlines()[-1]}"
        ) from error
    if tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 1):
        raise RotorearError(
            f"xgboost {xgboost.__version__} silently misreads the trees of later versions. Install "
            '3.1 or later: `pip uninstall xgboost`, then `pip install ".[classify]"` in a checkout.'
        )
    return xgboost


class Trees:
    def __init__(self, booster: Any) -> None:
        self.booster = booster

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor, rounds: int, rate: float, seed: int) -> Trees:
        """A round adds a tree for each class, or one tree for two."""
        xgboost, classes = import_xgboost(), int(labels.max()) + 1
        multiclass = {"objective": "multi:softprob", "num_class": classes}
        task = {"objective": "reg:logistic"} if classes == 2 else multiclass
        options = {**_TREE_OPTIONS, **task, "eta": min(rate, _MAX_RATE), "seed": seed % 2**31}
        matrix = xgboost.DMatrix(features.cpu().numpy(), labels.cpu().numpy())
        booster = xgboost.Booster(options, [matrix])
        with progress("Boosting", rounds, "round") as bar:
            for number in range(rounds):
                booster.update(matrix, number)
                bar.update()
        return cls(booster)

    def __call__(self, features: Tensor) -> NDArray[np.float32]:
        """(n, classes) probabilities."""
        output: NDArray[np.float32] = self.booster.inplace_predict(features.cpu().numpy())
        return np.stack([1 - output, output], axis=1) if output.ndim == 1 else output

    def to_tensor(self) -> Tensor:
        return torch.frombuffer(self.booster.save_raw("ubj"), dtype=torch.uint8)

    @classmethod
    def from_tensor(cls, stored: Tensor) -> Trees:
        return cls(import_xgboost().Booster(model_file=bytearray(stored.numpy())))


class Cnn(nn.Module):
    """(n, frames, FINE_BANDS) in dB -> (n, classes) logits, by about a million parameters."""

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
