"""The classifier as a scikit-learn estimator."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from rotorear.audio import Recording, Source, expand
from rotorear.classify import EPOCHS, fitting
from rotorear.classify.data import Labelled, choose_classes, decode, read_labelled
from rotorear.classify.members import import_xgboost
from rotorear.classify.model import Model, Probabilities, check_threshold, decide
from rotorear.clips import Clip
from rotorear.config import Settings, load_settings
from rotorear.errors import RotorearError, listing
from rotorear.runtime.device import choose_device

File = str | os.PathLike[str]
Sounds = File | Recording | Iterable[File | Recording | ArrayLike]
_FOR_PREDICTION = ("rate", "threshold", "peak", "fast", "screen")


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What `rotorear classify` does. The parameters are its flags, and `random_state` its seed.

    `X` has one item a clip: a path, a `Recording`, or an array of samples at `rate` Hz.
    """

    rate: int | None = None
    positive: object = None
    background: object = None
    threshold: float | None = None
    peak: bool = False
    fast: bool = False
    screen: bool = True
    trees: int | None = None
    epochs: int = EPOCHS
    batch_size: int = 64
    lr: float = 1e-3
    random_state: int | None = None
    device: str = "auto"

    def fit(self, X: Sounds, y: ArrayLike | None = None) -> Self:
        """Without `y`, `X` is what the command takes: a folder of class folders, or a CSV."""
        import_xgboost()
        settings, positive = self._settings(), self.positive
        data, labels = self._labelled(X, y)
        if len(labels) == 2 and positive is self.background is None and labels.dtype.kind in "biuf":
            positive = labels[-1]  # as in scikit-learn
        # Only a threshold makes it matter which of two classes is the positive one.
        ask = self.threshold is not None
        classes = choose_classes(data.labels.values(), positive, self.background, ask=ask)
        if y is None:
            labels = np.sort(classes.names)
        elif len(classes.names) < len(labels):
            raise RotorearError(f"Some labels differ only in case: {', '.join(map(str, labels))}.")
        check_threshold(self.threshold, len(labels))
        self.model_: Model = fitting.fit(data, classes, settings, self.trees)
        self.model_.settings["labels"] = [np.asarray(label).item() for label in labels]
        self.classes_: NDArray[Any] = labels
        return self

    def predict_proba(self, X: Sounds) -> Probabilities:
        """(clips, classes), in the order of `classes_`."""
        return self._probabilities(X)[:, self._columns()]

    def predict(self, X: Sounds) -> NDArray[Any]:
        decided = decide(self._probabilities(X), self.threshold)
        return np.asarray(self.classes_[np.argsort(self._columns())[decided]])

    def save(self, path: File) -> None:
        """Write a model file, which the commands take too. One that is there is kept beside it."""
        check_is_fitted(self)
        # As plain Python values, since NumPy's scalars would not load.
        parameters = {key: np.asarray(getattr(self, key)).item() for key in _FOR_PREDICTION}
        settings = self.model_.settings | {"parameters": parameters}
        replace(self.model_, settings=settings).save(Path(path))

    @classmethod
    def load(cls, path: File, **parameters: Any) -> Self:
        """Open what `save` or `rotorear classify train` wrote."""
        model = Model.load(Path(path), choose_device(cls(**parameters)._settings()))
        stored, classes = model.settings, model.classes
        labels = stored.get("labels", sorted(classes.names))
        trained_with = {key: stored.get(key) for key in ("trees", "epochs", "batch_size", "lr")}
        trained_with["random_state"] = stored["seed"]
        first_class = min(labels, key=classes.number)
        trained_with["background"] = first_class if classes.background else "none"
        self = cls(**trained_with | stored.get("parameters", {}) | parameters)
        self.model_, self.classes_ = model, np.array(labels)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags

    def _settings(self) -> Settings:
        given = {key: getattr(self, key) for key in ("epochs", "batch_size", "lr", "device")}
        seed = {} if self.random_state is None else {"seed": self.random_state}
        return load_settings(**given | seed, skip_bad=False)  # every clip must get its row

    def _probabilities(self, X: Sounds) -> Probabilities:
        """In the model's order of classes."""
        check_is_fitted(self)
        clips = decode(self._clips(X), self._settings())
        result = self.model_.predict(clips, screen=self.screen, fast=self.fast, peak=self.peak)
        if silent := [clip.source for clip in clips[np.isnan(result[:, 0])]]:
            raise RotorearError(f"Digital silence has no class. Leave out:{listing(silent)}")
        return result

    def _columns(self) -> list[int]:
        return list(map(self.model_.classes.number, self.classes_))

    def _labelled(self, X: Sounds, y: ArrayLike | None) -> tuple[Labelled, NDArray[Any]]:
        """The data, and its distinct labels in sorted order."""
        if y is None:
            if not isinstance(X, str | os.PathLike):
                raise RotorearError("Give y, a label for each clip; or a folder of class folders.")
            data = read_labelled(os.fspath(X))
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
        return Labelled(clips, {c.name: str(x) for c, x in zip(clips, given, strict=True)}), labels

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
