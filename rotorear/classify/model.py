"""A trained classifier: from windows to probabilities, and to and from its file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rotorear.classify.data import Classes
from rotorear.classify.network import Cnn
from rotorear.classify.spectra import Mels, Spectra, mean_and_std
from rotorear.classify.texture import Texture
from rotorear.classify.trees import Trees
from rotorear.errors import RotorearError
from rotorear.runtime.device import batch_size
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.storage.modelfile import read_model, write_model

CHUNK = 2048  # windows for one call of the trees, whose threads are slow to start
THRESHOLD = 0.5
_SCREEN_MFCCS = 20

Probabilities = NDArray[np.floating[Any]]  # (n, classes)


@dataclass(frozen=True)
class Design:
    """What inference depends on, beside the learnt state. It is saved with the model."""

    texture: bool = True  # whether the trees have those features
    # The trees are the better member on unknown sounds, so the CNN alone cannot raise an alarm.
    tree_weight: float = 0.6
    screen_doubt: float = 0.03  # with less than this, the screen decides alone
    doubt: float = 0.005  # and so, if `fast`, do the trees


_FORMAT_1 = {"background": True, "design": {"texture": False, "tree_weight": 0.5, "doubt": 0.005}}


class Features(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.spectra, self.texture, self._textured = Spectra(), Texture(), design.texture

    def for_trees(self, mels: Mels) -> Tensor:
        summary = self.spectra.summary(mels)
        return torch.cat([summary, self.texture(mels.fine)], dim=1) if self._textured else summary

    def for_screen(self, mel: Tensor) -> Tensor:
        """From the screen's frames of the fine spectrogram."""
        mfccs = mel @ self.spectra.cosines[:, :_SCREEN_MFCCS]
        return torch.cat([*mean_and_std(mfccs), self.texture(mel)], dim=1)


@dataclass
class Model:
    classes: Classes
    design: Design
    features: Features
    screen: Trees | None  # format 1 has none
    trees: Trees
    cnn: Cnn
    settings: dict[str, Any]  # of the training
    trained_on: dict[str, str] = field(default_factory=dict)  # clip name -> fingerprint

    @property
    def device(self) -> torch.device:
        return self.features.spectra.window.device

    def probabilities(
        self, chunks: Iterable[Tensor], *, screen: bool = True, fast: bool = False
    ) -> Probabilities:
        """For each window of each (n, samples) chunk.

        The `screen` settles the clear windows. If `fast`, so do the trees, without the CNN.
        """
        results = []
        with plain_torch(self.device):
            for chunk in chunks:
                found, rest = self._screen(chunk, self.screen if screen else None)
                if len(rest):
                    found[rest] = self.blend(*self._members(chunk, rest, fast))
                results.append(found)
        return np.concatenate(results)

    def members(self, chunks: Iterable[Tensor]) -> tuple[Probabilities, Probabilities]:
        """The trees' and the CNN's own probabilities, for every window."""
        with plain_torch(self.device):
            parts = [self._members(chunk, np.arange(len(chunk)), False) for chunk in chunks]
        by_trees, by_cnn = map(np.concatenate, zip(*parts, strict=True))
        return by_trees, by_cnn

    def blend(self, by_trees: Probabilities, by_cnn: Probabilities) -> Probabilities:
        return self.design.tree_weight * by_trees + (1 - self.design.tree_weight) * by_cnn

    def _screen(self, chunk: Tensor, trees: Trees | None) -> tuple[Probabilities, NDArray[np.intp]]:
        """The screen's probabilities, and the rows that it leaves open."""
        if trees is None:
            return np.empty((len(chunk), len(self.classes.names)), "f4"), np.arange(len(chunk))
        parts = chunk.split(2 * batch_size(self.device))
        mels = (self.features.spectra.for_screen(part.to(self.device)) for part in parts)
        found = trees(torch.cat([self.features.for_screen(mel) for mel in mels]))
        # Where there is a background, the screen may dismiss a window but never raise an alarm.
        sureness = found[:, 0] if self.classes.background else found.max(1)
        return found, np.flatnonzero(sureness < 1 - self.design.screen_doubt)

    def _members(
        self, chunk: Tensor, rows: NDArray[np.intp], fast: bool
    ) -> tuple[Probabilities, Probabilities]:
        size, fine, features = batch_size(self.device), [], []
        for part in torch.from_numpy(rows).split(size):
            mels = self.features.spectra(chunk.index_select(0, part).to(self.device))
            fine.append(mels.fine)
            features.append(self.features.for_trees(mels))
        by_trees = self.trees(torch.cat(features))
        by_cnn = by_trees.copy()
        asked = np.flatnonzero(by_trees.max(1) < (1 - self.design.doubt if fast else np.inf))
        for start in range(0, len(asked), size):
            batch = asked[start : start + size]
            inputs = torch.stack([fine[row // size][row % size] for row in batch])
            by_cnn[batch] = self.cnn(inputs).softmax(1).cpu().numpy()
        return by_trees, by_cnn

    def save(self, path: Path) -> None:
        state = {
            "trees": self.trees.to_tensor(),
            "cnn": {key: tensor.cpu() for key, tensor in self.cnn.state_dict().items()},
            **({"screen": self.screen.to_tensor()} if self.screen else {}),
        }
        settings = self.settings | {
            "classes": list(self.classes.names),
            "background": self.classes.background,
            "design": vars(self.design),
        }
        write_model(path, {"settings": settings, "state": state, "trained_on": self.trained_on})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Model":
        content = read_model(path)
        settings, state = _FORMAT_1 | content["settings"], content["state"]
        if "classes" not in settings:
            raise RotorearError(
                f"{path} is a detector. `rotorear classify train` makes a classifier."
            )
        classes = Classes(tuple(settings.pop("classes")), settings.pop("background"))
        design = Design(**settings.pop("design"))
        with seeded(0, device), plain_torch(device):
            features, cnn = Features(design).to(device), Cnn(len(classes.names))
            cnn.load_state_dict(state["cnn"])
            cnn.to(device).eval()
        screen = Trees.from_tensor(state["screen"]) if "screen" in state else None
        trees = Trees.from_tensor(state["trees"])
        return cls(classes, design, features, screen, trees, cnn, settings, content["trained_on"])


def decide(found: Probabilities, threshold: float | None = None) -> NDArray[np.int64]:
    """Each row's class: of two, the positive one from the threshold up; of more, the likeliest."""
    check_threshold(threshold, found.shape[1])
    if found.shape[1] > 2:
        return np.asarray(found.argmax(1))
    return (found[:, 1] >= (THRESHOLD if threshold is None else threshold)).astype(np.int64)


def check_threshold(threshold: float | None, classes: int) -> None:
    if threshold is not None and classes > 2:
        raise RotorearError(
            f"A threshold is for two classes. Of {classes}, the likeliest one is the label."
        )
    if threshold is not None and not 0 <= threshold <= 1:
        raise RotorearError(f"The threshold must lie between 0 and 1, not {threshold}.")
