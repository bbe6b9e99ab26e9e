"""Training and judging on labelled clips: the work of `classify train`, `eval` and `cv`."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from rotorear.classify.copies import find_copies, signatures
from rotorear.classify.data import Classes, Labelled, decode, stack_windows
from rotorear.classify.evaluation import Predictions
from rotorear.classify.fitting import fit_model
from rotorear.classify.model import CHUNK, Model, by_clip
from rotorear.clips import Clips
from rotorear.config import Settings
from rotorear.errors import RotorearError, listing
from rotorear.runtime.device import choose_device
from rotorear.runtime.energy import Meter

log = logging.getLogger(__name__)

_GROUP_FOLDS, _MOST_FOLDS = 5, 20


class Fold(NamedTuple):
    """A model, and labelled clips to judge it on."""

    model: Model
    clips: Clips
    truth: NDArray[np.int64]


def fit(data: Labelled, classes: Classes, settings: Settings, trees: int | None) -> Model:
    device = choose_device(settings)
    return fit_model(*decode_labelled(data, classes, settings), classes, settings, device, trees)


def decode_labelled(
    data: Labelled, classes: Classes, settings: Settings
) -> tuple[Clips, NDArray[np.int64]]:
    """The usable clips, and the number of each one's class."""
    numbers = {label: classes.number(label) for label in sorted(set(data.labels.values()))}
    clips = decode(data.clips, settings, skip_bad=data.has_empty_clips)
    return clips, np.array([numbers[data.labels[clip.name]] for clip in clips])


def fit_folds(
    data: Labelled,
    classes: Classes,
    settings: Settings,
    trees: int | None,
    deal: bool,
    folds: int | None,
) -> Iterator[Fold]:
    """A model for each fold, trained on the others. Each group is one fold, unless `deal`."""
    device = choose_device(settings)
    clips, truth = decode_labelled(data, classes, settings)
    groups = [data.groups[clip.name] for clip in clips]
    fold_of = deal_groups(groups, truth, folds) if deal else np.array(groups)
    if not 2 <= len(names := np.unique(fold_of)) <= (folds or _MOST_FOLDS):
        raise RotorearError(
            f"The column gives {len(names)} folds, and 2 to {_MOST_FOLDS} are needed. To keep "
            "sources together, use --group-column."
        )
    for number, label in enumerate(classes.names):
        if len(holding := set(fold_of[truth == number])) == 1:
            raise RotorearError(f"Without fold {holding.pop()}, no {label!r} is left to train on.")
    _refuse_shared_sounds(clips, fold_of)
    for name in names:
        log.info("Holding out fold %s.", name)
        held = fold_of == name
        model = fit_model(clips[~held], truth[~held], classes, settings, device, trees)
        yield Fold(model, clips[held], truth[held])


def deal_groups(
    groups: list[str], truth: NDArray[np.int64], folds: int | None
) -> NDArray[np.int64]:
    """A fold for each clip, such that a group stays together and the classes are spread evenly."""
    fold_of = np.ones(len(groups), np.int64)
    if (count := min(folds or _GROUP_FOLDS, len(set(groups)), np.bincount(truth).max())) > 1:
        with warnings.catch_warnings(action="ignore"):  # of a class with fewer clips than folds
            splits = list(StratifiedGroupKFold(count).split(truth, truth, groups))
        for fold, (_, held) in enumerate(splits, 1):
            fold_of[held] = fold
    if (filled := len(set(fold_of))) < (folds or 2):
        raise RotorearError(f"These groups and classes fill only {filled} of {folds or 2} folds.")
    return fold_of


def _refuse_shared_sounds(clips: Clips, fold_of: NDArray[np.generic]) -> None:
    signed, owners = signatures(stack_windows(clips)), clips.owners
    names = [f"{clip.name} (fold {fold})" for clip, fold in zip(clips, fold_of, strict=True)]
    folds, pairs = np.unique(fold_of, return_inverse=True)[1][owners], set()
    for fold in range(folds.max()):
        inside, later = np.flatnonzero(folds == fold), np.flatnonzero(folds > fold)
        for row, other in find_copies(signed[inside], signed[later]).items():
            pairs.add(f"{names[owners[inside[row]]]} and {names[owners[later[other]]]}")
    if pairs:
        raise RotorearError(
            "The folds share sounds, so a model would be judged on what it trained on. Remove the "
            f"copies, or give each pair one fold or group:{listing(sorted(pairs))}"
        )


def evaluate(
    folds: Iterable[Fold], ways: dict[str, dict[str, bool]], meter: Meter | None = None
) -> Predictions:
    """Judge the folds' clips, except silence and training sounds, by each member and by both.
    `ways` has the keywords of `Model.probabilities` for each row of both, which the meter reads."""
    truths, parts, left_out = [], [], []
    for model, clips, truth in folds:
        audio = stack_windows(clips)
        chunks, sounds = audio.split(CHUNK), set(model.trained_on.values())
        copied = np.array([sound in sounds for sound in clips.fingerprints.values()])
        copied[clips.owners[list(find_copies(signatures(audio), model.signatures))]] = True
        with (meter or Meter(False)).measure("features and inference"):
            both = {way: model.probabilities(chunks, len(audio), **ways[way]) for way in ways}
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
