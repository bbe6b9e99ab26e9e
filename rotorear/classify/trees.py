"""Boosted trees, through XGBoost, that give a probability for each class."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rotorear.errors import RotorearError, import_extra
from rotorear.runtime.progress import progress

_SHAPE = {"max_depth": 4, "subsample": 0.5, "colsample_bytree": 0.2, "max_bin": 64}
_HIGHEST_RATE = 0.3


def import_xgboost() -> Any:
    xgboost = import_extra("xgboost", "classify")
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
    def fit(cls, features: Tensor, labels: Tensor, rounds: int, rate: float, seed: int) -> "Trees":
        """A round adds a tree for each class, or one tree for two. It runs where `features` lie."""
        xgboost, classes = import_xgboost(), int(labels.max()) + 1
        task = {"objective": "multi:softprob", "num_class": classes}
        options = {
            **({"objective": "reg:logistic"} if classes == 2 else task),
            "eta": min(rate, _HIGHEST_RATE),
            "seed": seed % 2**31,
            "device": str(features.device) if xgboost.build_info()["USE_CUDA"] else "cpu",
        }
        matrix = xgboost.DMatrix(features.cpu().numpy(), labels.cpu().numpy())
        booster = xgboost.Booster(_SHAPE | options, [matrix])
        with progress("Boosting", rounds, "round") as bar:
            for number in range(rounds):
                booster.update(matrix, number)
                bar.update()
        booster.set_param({"device": "cpu"})  # its features come back to the host, 1 kB a window
        return cls(booster)

    def __call__(self, features: Tensor) -> NDArray[np.float32]:
        """(n, classes) probabilities."""
        found: NDArray[np.float32] = self.booster.inplace_predict(features.cpu().numpy())
        return np.stack([1 - found, found], axis=1) if found.ndim == 1 else found

    def to_tensor(self) -> Tensor:
        return torch.frombuffer(self.booster.save_raw("ubj"), dtype=torch.uint8)

    @classmethod
    def from_tensor(cls, stored: Tensor) -> "Trees":
        return cls(import_xgboost().Booster(model_file=bytearray(stored.numpy())))
