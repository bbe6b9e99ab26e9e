"""A trained classifier: from clips to probabilities, and to and from its file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rotorear.classify import THRESHOLD
from rotorear.classify.data import Classes, batches, is_silent
from rotorear.classify.features import Features
from rotorear.classify.members import Cnn, Trees
from rotorear.clips import Clips
from rotorear.errors import RotorearError
from rotorear.runtime.device import batch_size
from rotorear.runtime.progress import progress
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.storage.modelfile import read_model, write_model

CHUNK = 2048  # windows for one call of the trees, whose threads are slow to start
_FORMAT_1 = {"background": True, "design": {"texture": False, "tree_weight": 0.5, "doubt": 0.005}}

Probabilities = NDArray[np.floating[Any]]  # (n, classes)


@dataclass(frozen=True)
class Design:
    """What inference depends on, beside the learnt state. It is saved with the model."""

    texture: bool = True  # whether the trees have those features
    # The trees are the better member on unknown sounds, so the CNN alone cannot raise an alarm.
    tree_weight: float = 0.6
    screen_doubt: float = 0.03  # the screen decides alone above a probability of 1 minus this
    doubt: float = 0.005  # with `fast`, so do the trees, without the CNN


@dataclass
class Model:
    classes: Classes
    design: Design
    features: Features
    screen: Trees | None  # format 1 has none
    trees: Trees
    cnn: Cnn
    settings: dict[str, Any]  # of the training
    trained_on: dict[str, str]  # clip name -> fingerprint
    signatures: NDArray[np.uint8]  # of the training windows; earlier releases stored none

    @property
    def device(self) -> torch.device:
        return self.features.window.device

    def predict(
        self, clips: Clips, *, screen: bool = True, fast: bool = False, peak: bool = False
    ) -> Probabilities:
        """Each clip's probabilities; NaN for digital silence. With `peak`, they are those of its
        window that is least like the background or, without a background, most confident."""
        chunks = batches(clips, CHUNK // 4)
        windows = self.probabilities(chunks, len(clips.owners), screen=screen, fast=fast)
        if peak:
            height = windows[:, 1:].sum(1) if self.classes.background else windows.max(1)
            windows = windows[np.lexsort((-height, clips.owners))[clips.starts]][clips.owners]
        return by_clip(clips, windows)

    def probabilities(
        self, chunks: Iterable[Tensor], total: int, *, screen: bool = True, fast: bool = False
    ) -> Probabilities:
        """For each of the `total` windows in (n, SAMPLES) chunks; all zero for a silent one.

        The `screen` settles the clear windows. If `fast`, so do the trees, without the CNN.
        """
        results = []
        with plain_torch(self.device), progress("Classifying", total, "window") as bar:
            for chunk in chunks:
                result, unsettled = self._screen(chunk, self.screen if screen else None)
                if len(unsettled):
                    result[unsettled] = self.blend(*self.members(chunk, unsettled, fast))
                result[is_silent(chunk).numpy()] = 0
                results.append(result)
                bar.update(len(chunk))
        return np.concatenate(results)

    def members(
        self, chunk: Tensor, rows: NDArray[np.intp], fast: bool = False
    ) -> tuple[Probabilities, Probabilities]:
        """The trees' and the CNN's probabilities for these rows of a chunk."""
        size, fine, features = batch_size(self.device), [], []
        with plain_torch(self.device):
            for part in torch.from_numpy(rows).split(size):
                mels = self.features(chunk.index_select(0, part).to(self.device))
                fine.append(mels.fine)
                features.append(self.features.for_trees(mels))
            by_trees = self.trees(torch.cat(features))
            by_cnn = by_trees.copy()
            unsure = np.flatnonzero(by_trees.max(1) < (1 - self.design.doubt if fast else np.inf))
            for start in range(0, len(unsure), size):
                batch = unsure[start : start + size]
                inputs = torch.stack([fine[row // size][row % size] for row in batch])
                by_cnn[batch] = self.cnn(inputs).softmax(1).cpu().numpy()
        return by_trees, by_cnn

    def blend(self, by_trees: Probabilities, by_cnn: Probabilities) -> Probabilities:
        return self.design.tree_weight * by_trees + (1 - self.design.tree_weight) * by_cnn

    def _screen(self, chunk: Tensor, trees: Trees | None) -> tuple[Probabilities, NDArray[np.intp]]:
        """The screen's probabilities, and the rows that it does not settle."""
        if trees is None:
            return np.empty((len(chunk), len(self.classes.names)), "f4"), np.arange(len(chunk))
        parts = chunk.split(2 * batch_size(self.device))
        frames = (self.features.screen_frames(part.to(self.device)) for part in parts)
        result = trees(torch.cat(list(map(self.features.for_screen, frames))))
        # Where there is a background, the screen may dismiss a window but never raise an alarm.
        confidence = result[:, 0] if self.classes.background else result.max(1)
        return result, np.flatnonzero(confidence < 1 - self.design.screen_doubt)

    def save(self, path: Path) -> None:
        state = {
            "trees": self.trees.to_tensor(),
            "cnn": {key: tensor.cpu() for key, tensor in self.cnn.state_dict().items()},
            "signatures": torch.from_numpy(self.signatures),
            **({"screen": self.screen.to_tensor()} if self.screen else {}),
        }
        names, background = self.classes
        described = {"classes": list(names), "background": background, "design": vars(self.design)}
        settings = self.settings | described
        write_model(path, {"settings": settings, "state": state, "trained_on": self.trained_on})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Model:
        content = read_model(path)
        settings, state = _FORMAT_1 | content["settings"], content["state"]
        if "classes" not in settings:
            raise RotorearError(f"{path} is a detector. `classify train` makes a classifier.")
        classes = Classes(tuple(settings.pop("classes")), settings.pop("background"))
        design = Design(**settings.pop("design"))
        with seeded(0, device), plain_torch(device):
            features, cnn = Features(design.texture).to(device), Cnn(len(classes.names))
            cnn.load_state_dict(state["cnn"])
            cnn.to(device).eval()
        screen = Trees.from_tensor(state["screen"]) if "screen" in state else None
        trees, trained_on = Trees.from_tensor(state["trees"]), content["trained_on"]
        signatures = np.asarray(state.get("signatures", []), np.uint8)
        return cls(classes, design, features, screen, trees, cnn, settings, trained_on, signatures)


def by_clip(clips: Clips, windows: Probabilities) -> Probabilities:
    """The mean over each clip's windows. Rows of zeros, which are silence, have no part in it."""
    means = clips.mean_by_clip(windows)
    with np.errstate(invalid="ignore"):
        return np.asarray(means / means.sum(1, keepdims=True))


def decide(probabilities: Probabilities, threshold: float | None = None) -> NDArray[np.int64]:
    """Each row's class: by the threshold if there are two, and otherwise the likeliest."""
    check_threshold(threshold, probabilities.shape[1])
    if probabilities.shape[1] > 2:
        return np.asarray(probabilities.argmax(1))
    return (probabilities[:, 1] >= (THRESHOLD if threshold is None else threshold)).astype(np.int64)


def check_threshold(threshold: float | None, classes: int) -> None:
    if threshold is not None and classes > 2:
        raise RotorearError(f"A threshold is for two classes. Of {classes}, the likeliest wins.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise RotorearError(f"The threshold must lie between 0 and 1, not {threshold}.")
