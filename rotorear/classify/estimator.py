"""The classifier as a scikit-learn estimator."""

import os
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from rotorear.audio import Recording, Source, expand
from rotorear.classify import EPOCHS, jobs
from rotorear.classify.data import Labelled, choose_classes, read_labelled
from rotorear.classify.model import Model, check_threshold, decide
from rotorear.classify.predicting import predict
from rotorear.classify.trees import import_xgboost
from rotorear.classify.windows import decode
from rotorear.clips import Clip
from rotorear.config import Settings, load_settings
from rotorear.errors import RotorearError
from rotorear.runtime.device import choose_device
from rotorear.storage.tables import name_key

File = str | os.PathLike[str]
Sounds = File | Recording | Iterable[File | Recording | ArrayLike]
_FOR_PREDICTION = ("rate", "threshold", "peak", "fast", "screen")


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What `rotorear classify` does. The parameters are its flags, and `random_state` its seed.

    `X` has one item a clip: a path, a `Recording`, or an array of samples at `rate` Hz.
    """

    classes_: NDArray[Any]
    model_: Model

    def __init__(
        self,
        *,
        rate: int | None = None,
        positive: object = None,
        background: object = None,
        threshold: float | None = None,
        peak: bool = False,
        fast: bool = False,
        screen: bool = True,
        trees: int | None = None,
        epochs: int = EPOCHS,
        batch_size: int = 64,
        lr: float = 1e-3,
        random_state: int | None = None,
        device: str = "auto",
    ) -> None:
        self.rate = rate
        self.positive = positive
        self.background = background
        self.threshold = threshold
        self.peak = peak
        self.fast = fast
        self.screen = screen
        self.trees = trees
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.random_state = random_state
        self.device = device

    def fit(self, X: Sounds, y: ArrayLike | None = None) -> Self:
        """Without `y`, `X` is what the command takes: a folder of class folders, or a CSV."""
        import_xgboost()
        settings = self._settings()
        if not (self.trees is None or (isinstance(self.trees, Integral) and self.trees > 0)):
            raise RotorearError(f"trees must be a whole number from 1 up, not {self.trees!r}.")
        data, labels = self._labelled(X, y)
        positive, background = (
            None if label is None else _name(label) for label in (self.positive, self.background)
        )
        # As in scikit-learn, the later of two labels is the positive one if nothing else says so.
        later = _name(labels[-1])
        if len(labels) == 2 and positive is background is None and labels.dtype.kind in "biuf":
            positive = later
        classes = choose_classes(list(data.labels.values()), positive, background, tie=later)
        check_threshold(self.threshold, len(labels))
        self.model_ = jobs.fit(data, classes, settings, self.trees and int(self.trees))
        self.model_.settings["labels"] = [np.asarray(label).item() for label in labels]
        self.classes_ = labels
        return self

    def predict_proba(self, X: Sounds) -> NDArray[np.float64]:
        """(clips, classes), in the order of `classes_`."""
        return self._probabilities(X)[:, self._columns()]

    def predict(self, X: Sounds) -> NDArray[Any]:
        decided = decide(self._probabilities(X), self.threshold)
        return np.asarray(self.classes_[np.argsort(self._columns())[decided]])

    def save(self, path: File) -> None:
        """Write a model file, which the commands take too. One that is there is kept beside it."""
        check_is_fitted(self)
        # What decides a prediction is kept too. NumPy's scalars would not load.
        parameters = {key: np.asarray(getattr(self, key)).item() for key in _FOR_PREDICTION}
        settings = self.model_.settings | {"parameters": parameters}
        replace(self.model_, settings=settings).save(Path(path))

    @classmethod
    def load(cls, path: File, **parameters: Any) -> Self:
        """Open what `save` or `rotorear classify train` wrote."""
        model = Model.load(Path(path), choose_device(cls(**parameters)._settings()))
        stored, names = model.settings, model.classes.names
        labels = np.array(stored.get("labels", sorted(names)))
        trained_with = {key: stored.get(key) for key in ("trees", "epochs", "batch_size", "lr")}
        trained_with["random_state"] = stored["seed"]
        if model.classes.background:
            trained_with["background"] = next(x for x in labels.tolist() if _name(x) == names[0])
        self = cls(**trained_with | stored.get("parameters", {}) | parameters)
        self.model_, self.classes_ = model, labels
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags

    def _settings(self) -> Settings:
        given = {key: getattr(self, key) for key in ("epochs", "batch_size", "lr", "device")}
        seed = {} if self.random_state is None else {"seed": self.random_state}
        return load_settings(**given | seed, skip_bad=False)  # every clip has its row

    def _probabilities(self, X: Sounds) -> NDArray[np.float64]:
        """In the model's own order of classes."""
        check_is_fitted(self)
        clips = decode(self._clips(X), self._settings())
        return np.asarray(
            predict(self.model_, clips, screen=self.screen, fast=self.fast, peak=self.peak), float
        )

    def _columns(self) -> list[int]:
        return [self.model_.classes.names.index(_name(label)) for label in self.classes_]

    def _labelled(self, X: Sounds, y: ArrayLike | None) -> tuple[Labelled, NDArray[Any]]:
        """The data, and its distinct labels in sorted order."""
        if y is None:
            if not isinstance(X, str | os.PathLike):
                raise RotorearError("Give y, a label for each clip; or a folder of class folders.")
            data = read_labelled(os.fspath(X), "train")
            return data, np.unique(list(data.labels.values()))
        clips = self._clips(X)
        try:
            given = column_or_1d(y)
            kind, labels = type_of_target(given), np.unique(given)
        except (TypeError, ValueError) as error:
            raise RotorearError(f"y must have one class for each clip: {error}") from error
        if len(given) != len(clips):
            raise RotorearError(f"X has {len(clips)} clips, but y has {len(given)} labels.")
        if kind == "continuous":
            raise RotorearError("y must be classes, such as names or whole numbers.")
        if len(set(map(_name, labels))) < len(labels):
            raise RotorearError(f"Some labels differ only in case: {', '.join(map(str, labels))}.")
        names = {clip.name: _name(label) for clip, label in zip(clips, given, strict=True)}
        return Labelled(clips, names), labels

    def _clips(self, X: Sounds) -> list[Clip]:
        items: Iterable[Any]
        if isinstance(X, str | os.PathLike):
            items = expand([Path(X)])
        elif isinstance(X, Recording):
            items = [X]
        else:  # a data frame would give its columns' names
            items = np.asarray(X) if hasattr(X, "columns") else X
        sources = [self._source(item, number) for number, item in enumerate(items)]
        if not sources:
            raise RotorearError("X has no clips.")
        return [Clip(f"{source} ({number})", source) for number, source in enumerate(sources)]

    def _source(self, item: Any, number: int) -> Source:
        if isinstance(item, np.ndarray) and item.shape == (1,) and item.dtype.kind in "OU":
            item = item[0]  # a table with one column
        if isinstance(item, str | os.PathLike):
            return Path(item)
        if isinstance(item, Recording):
            return item
        if isinstance(item, tuple) or not np.ndim(item):
            raise RotorearError(
                f"X[{number}] is no clip. Give a list of paths, of Recording(samples, rate), or "
                "of arrays; for one array, [samples]."
            )
        if self.rate is None:
            raise RotorearError("Arrays need their sample rate: Classifier(rate=16000).")
        return Recording(np.asarray(item), self.rate, f"X[{number}]")


def _name(label: object) -> str:
    return name_key(str(label))
