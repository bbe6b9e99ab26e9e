"""Judging a classifier on clips of known class: the folds, the figures and the plots."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.model_selection import StratifiedGroupKFold

from rotorear.classify import THRESHOLD
from rotorear.classify.copies import find_copies, signatures
from rotorear.classify.data import Classes, Labelled, decode_labelled, stack_windows
from rotorear.classify.fitting import fit_model
from rotorear.classify.model import CHUNK, Model, Probabilities, by_clip, decide
from rotorear.clips import Clips
from rotorear.config import Settings
from rotorear.errors import RotorearError, listing
from rotorear.pages.style import COLOURS, encode, styled
from rotorear.runtime.device import choose_device
from rotorear.runtime.energy import Meter
from rotorear.storage.files import write_file

log = logging.getLogger(__name__)

_GROUP_FOLDS, _MAX_FOLDS = 5, 20
_CELL_INCHES, _MAX_INCHES = 0.42, 24


@dataclass(frozen=True)
class Predictions:
    classes: tuple[str, ...]
    truth: NDArray[np.int64]  # indices into the classes
    members: dict[str, Probabilities]  # by each member, and by "both"
    left_out: list[str] = field(default_factory=list)  # clips that are not counted, and why

    def figures(self, member: str, threshold: float | None = None) -> dict[str, float]:
        """In percent. Clips of one class only give nothing but the accuracy."""
        truth, probabilities = self.truth, self.members[member]
        decided, present = decide(probabilities, threshold), np.unique(truth)
        shares = {"accuracy": np.mean(truth == decided)}
        if len(present) > 1:
            recalls = [np.mean(decided[truth == n] == n) for n in present]
            shares["balanced accuracy"] = np.mean(recalls)
            if len(self.classes) == 2:
                shares["AUC"] = metrics.roc_auc_score(truth, positive := probabilities[:, 1])
                shares["average precision"] = metrics.average_precision_score(truth, positive)
            else:
                shares["macro F1"] = metrics.f1_score(truth, decided, average="macro")
        return {name: 100 * float(share) for name, share in shares.items()}

    def confusion(self, threshold: float | None = None) -> NDArray[np.int64]:
        """Clips by their true class (rows) and their predicted one (columns)."""
        decided, labels = decide(self.members["both"], threshold), range(len(self.classes))
        return np.asarray(metrics.confusion_matrix(self.truth, decided, labels=labels))

    def plot(self, path: Path, threshold: float | None) -> None:
        """Precision against recall for two classes, and the confusion matrix for more."""
        with styled():
            if len(self.classes) == 2:
                figure = self._precision_recall(THRESHOLD if threshold is None else threshold)
            else:
                figure = self._confusion_matrix()
            write_file(path, encode(figure, path.suffix[1:].lower()))

    def _precision_recall(self, threshold: float) -> Figure:
        figure, truth = Figure((5.5, 4), layout="constrained"), self.truth == 1
        axes = figure.subplots()
        for colour, name in zip(COLOURS, ("xgboost", "cnn", "both"), strict=False):
            positive = self.members[name][:, 1]
            precision, recall, _ = metrics.precision_recall_curve(truth, positive)
            axes.step(recall, precision, where="post", color=colour, label=name)
            if (flagged := positive >= threshold).any():
                axes.plot(flagged[truth].mean(), truth[flagged].mean(), "o", color=colour)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.legend(loc="lower left", title=f"dots: threshold {threshold:g}")
        return figure

    def _confusion_matrix(self) -> Figure:
        counts = self.confusion()
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        names = [x if len(x) <= 32 else f"{x[:15]}…{x[-16:]}" for x in self.classes]
        cell = min(_CELL_INCHES, _MAX_INCHES / len(names))
        side = max(3, cell * len(names)) + 0.08 * max(map(len, names))
        size = 9 * cell / _CELL_INCHES
        figure = Figure((side + 1.6, side + 0.8), layout="compressed")
        axes, ticks = figure.subplots(), range(len(names))
        image = axes.imshow(100 * shares, "Blues", vmin=0, vmax=100)
        for y, x in np.argwhere(counts).tolist():
            colour = "white" if shares[y, x] > 0.6 else "black"
            axes.text(x, y, str(counts[y, x]), ha="center", va="center", color=colour, size=size)
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", size=size)
        axes.set_yticks(ticks, names, size=size)
        title = f"{counts.trace()} of {counts.sum()} clips are right"
        axes.set(xlabel="predicted class", ylabel="true class", title=title)
        figure.colorbar(image, label="% of the true class", shrink=0.7)
        return figure


class Fold(NamedTuple):
    """A model, and labelled clips to judge it on."""

    model: Model
    clips: Clips
    truth: NDArray[np.int64]


def fit_folds(
    data: Labelled,
    classes: Classes,
    settings: Settings,
    trees: int | None,
    stratify: bool,
    folds: int | None,
) -> Iterator[Fold]:
    """A model for each fold, trained on the others. A group is a fold, unless `stratify`."""
    device = choose_device(settings)
    clips, truth = decode_labelled(data, classes, settings)
    groups = [data.groups[clip.name] for clip in clips]
    fold_of = assign_folds(groups, truth, folds) if stratify else np.array(groups)
    if not 2 <= len(names := np.unique(fold_of)) <= (folds or _MAX_FOLDS):
        raise RotorearError(
            f"The column gives {len(names)} folds, and 2 to {_MAX_FOLDS} are needed. To keep "
            "sources together, use --group-column."
        )
    for number, label in enumerate(classes.names):
        if len(folds_with_class := set(fold_of[truth == number])) == 1:
            raise RotorearError(
                f"Without fold {folds_with_class.pop()}, no {label!r} is left to train on."
            )
    _refuse_shared_sounds(clips, fold_of)
    for name in names:
        log.info("Holding out fold %s.", name)
        held = fold_of == name
        model = fit_model(clips[~held], truth[~held], classes, settings, device, trees)
        yield Fold(model, clips[held], truth[held])


def assign_folds(
    groups: list[str], truth: NDArray[np.int64], folds: int | None
) -> NDArray[np.int64]:
    """A fold for each clip, such that a group stays together and the classes are spread evenly."""
    fold_of = np.ones(len(groups), np.int64)
    if (count := min(folds or _GROUP_FOLDS, len(set(groups)), int(np.bincount(truth).max()))) > 1:
        with warnings.catch_warnings(action="ignore"):  # of a class with fewer clips than folds
            splits = list(StratifiedGroupKFold(count).split(truth, truth, groups))
        for fold, (_, held) in enumerate(splits, 1):
            fold_of[held] = fold
    if (filled := len(set(fold_of))) < (folds or 2):
        raise RotorearError(f"These groups and classes fill only {filled} of {folds or 2} folds.")
    return fold_of


def _refuse_shared_sounds(clips: Clips, fold_of: NDArray[np.generic]) -> None:
    packed, owners = signatures(stack_windows(clips)), clips.owners
    names = [f"{clip.name} (fold {fold})" for clip, fold in zip(clips, fold_of, strict=True)]
    folds, pairs = np.unique(fold_of, return_inverse=True)[1][owners], set()
    for fold in range(folds.max()):
        inside, later = np.flatnonzero(folds == fold), np.flatnonzero(folds > fold)
        for row, other in find_copies(packed[inside], packed[later]).items():
            pairs.add(f"{names[owners[inside[row]]]} and {names[owners[later[other]]]}")
    if pairs:
        raise RotorearError(
            "The folds share sounds, so a model would be judged on what it trained on. Remove the "
            f"copies, or give each pair one fold or group:{listing(sorted(pairs))}"
        )


def evaluate(
    folds: Iterable[Fold], modes: dict[str, dict[str, bool]], meter: Meter | None = None
) -> Predictions:
    """Classify each fold's clips, leaving out silence and sounds that its model trained on.

    `modes` names each way to run the whole model, with its keywords of `Model.probabilities`.
    Only those runs are metered.
    """
    truths, parts, left_out = [], [], []
    for model, clips, truth in folds:
        audio = stack_windows(clips)
        chunks, sounds = audio.split(CHUNK), set(model.trained_on.values())
        copied = np.array([sound in sounds for sound in clips.fingerprints.values()])
        copied[clips.owners[list(find_copies(signatures(audio), model.signatures))]] = True
        with (meter or Meter(False)).measure("features and inference"):
            both = {mode: model.probabilities(chunks, len(audio), **modes[mode]) for mode in modes}
        members = np.concatenate([model.members(x, np.arange(len(x))) for x in chunks], axis=1)
        members[:, ~both["both"].any(1)] = 0
        windows = {"xgboost": members[0], "cnn": members[1], **both}
        silent = np.isnan(by_clip(clips, both["both"])[:, 0])
        reasons = np.where(silent, "is digital silence", "has a sound that the model trained on")
        kept = ~(silent | copied)
        left_out += [f"{c.name} {why}" for c, why in zip(clips[~kept], reasons[~kept], strict=True)]
        parts.append({name: by_clip(clips, rows)[kept] for name, rows in windows.items()})
        truths.append(truth[kept])
    if not any(map(len, truths)):
        raise RotorearError(f"No clip is left to judge the model on:{listing(left_out)}")
    pooled = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Predictions(model.classes.names, np.concatenate(truths), pooled, left_out)
