"""Boosted trees, through XGBoost, that give a probability for each class. They run on the CPU."""

from typing import Any

import numpy as np
import torch  # before xgboost: in the other order, their OpenMP libraries crash on Apple silicon
from numpy.typing import NDArray
from torch import Tensor

from rotorear.errors import RotorearError, import_extra
from rotorear.runtime.progress import progress

_SHAPE = {"max_depth": 4, "subsample": 0.5, "colsample_bytree": 0.2, "max_bin": 64}
_HIGHEST_RATE = 0.3


def import_xgboost() -> Any:
    """The only place that imports it."""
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
    def fit(cls, features: Tensor, labels: Tensor, rounds: int, rate: float, seed: int) -> "Trees":
        """A round adds a tree for each class, or one tree for two."""
        xgboost, classes = import_xgboost(), int(labels.max()) + 1
        multiclass = {"objective": "multi:softprob", "num_class": classes}
        task = {"objective": "reg:logistic"} if classes == 2 else multiclass
        options = {**_SHAPE, **task, "eta": min(rate, _HIGHEST_RATE), "seed": seed % 2**31}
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
    def from_tensor(cls, stored: Tensor) -> "Trees":
        return cls(import_xgboost().Booster(model_file=bytearray(stored.numpy())))
