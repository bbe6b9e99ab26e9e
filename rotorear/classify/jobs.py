"""Training and judging on labelled clips: the work of `classify train`, `eval` and `cv`."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rotorear.classify.data import Classes, Labelled
from rotorear.classify.evaluation import Predictions, deal_groups
from rotorear.classify.fitting import fit_model
from rotorear.classify.model import CHUNK, Model, Probabilities
from rotorear.classify.predicting import counted
from rotorear.classify.windows import decode, stack_windows
from rotorear.clips import Clips
from rotorear.config import Settings
from rotorear.errors import RotorearError, listing
from rotorear.runtime.device import choose_device
from rotorear.runtime.energy import Meter

log = logging.getLogger(__name__)


class Fold(NamedTuple):
    """A model, and the clips that it did not train on."""

    model: Model
    clips: Clips
    truth: NDArray[np.int64]


def fit(data: Labelled, classes: Classes, settings: Settings, trees: int | None) -> Model:
    device = choose_device(settings)
    clips, truth = _decode(data, classes, settings)
    counts = (f"{np.sum(truth == n)} {name!r}" for n, name in enumerate(classes.names))
    log.info("Training on %d clips: %s.", len(clips), ", ".join(counts))
    return fit_model(clips, truth, classes, settings, device, trees)


def evaluate(
    model: Model, data: Labelled, settings: Settings, meter: Meter, *, screen: bool, fast: bool
) -> Predictions:
    """The meter reads what `predict` would do, and not the second pass for each member's own."""
    names = model.classes.names
    if unknown := sorted(set(data.labels.values()) - set(names)):
        known = f"{', '.join(names[:-1])} and {names[-1]}"
        raise RotorearError(f"The model knows {known}, not:{listing(unknown)}")
    clips, truth = _decode(data, model.classes, settings)
    sounds = set(model.trained_on.values())
    if heard := sum(fingerprint in sounds for fingerprint in clips.fingerprints.values()):
        log.warning("%d of these clips were in the training data, so the figures flatter.", heard)
    audio = stack_windows(clips)
    with meter.measure("features and inference"):
        both = model.probabilities(_chunks(audio), screen=screen, fast=fast)
    by_trees, by_cnn = model.members(_chunks(audio))
    members = {"xgboost": by_trees, "cnn": by_cnn, "both": both}
    return Predictions(names, truth, {m: clips.mean_by_clip(p) for m, p in members.items()})


def fit_folds(
    data: Labelled, classes: Classes, settings: Settings, trees: int | None, folds: int | None
) -> Iterator[Fold]:
    """Models that each saw none of some groups. Without `folds`, each group is a fold."""
    device = choose_device(settings)
    clips, truth = _decode(data, classes, settings)
    groups = [data.groups[clip.name] for clip in clips]
    fold_of = np.array(deal_groups(groups, truth, folds) if folds else groups)
    if not 2 <= len(names := np.unique(fold_of)) <= 20:
        raise RotorearError(
            f"The column gives {len(names)} folds, and 2 to 20 are needed. To keep sources "
            "together, use --group-column."
        )
    for number, label in enumerate(classes.names):
        if len(holding := set(fold_of[truth == number])) == 1:
            raise RotorearError(f"Without fold {holding.pop()}, no {label!r} is left to train on.")
    for name in names:
        log.info("Holding out fold %s.", name)
        out = fold_of == name
        model = fit_model(clips[~out], truth[~out], classes, settings, device, trees)
        yield Fold(model, clips[out], truth[out])


def pool(folds: Iterable[Fold]) -> Predictions:
    """Every fold's clips, as judged by its own model in each way."""
    truths, parts = [], []
    for model, clips, truth in folds:
        parts.append({m: clips.mean_by_clip(p) for m, p in _every_way(model, clips).items()})
        truths.append(truth)
    members = {member: np.concatenate([part[member] for part in parts]) for member in parts[0]}
    return Predictions(model.classes.names, np.concatenate(truths), members)


def _every_way(model: Model, clips: Clips) -> dict[str, Probabilities]:
    chunks = stack_windows(clips).split(CHUNK)
    by_trees, by_cnn = model.members(chunks)
    return {
        "xgboost": by_trees,
        "cnn": by_cnn,
        "both": model.probabilities(chunks),
        "both, fast": model.probabilities(chunks, fast=True),
        "both, no screen": model.blend(by_trees, by_cnn),
    }


def _decode(
    data: Labelled, classes: Classes, settings: Settings
) -> tuple[Clips, NDArray[np.int64]]:
    clips = decode(data.clips, settings, skip_bad=data.has_empty_clips)
    return clips, np.array([classes.names.index(data.labels[clip.name]) for clip in clips])


def _chunks(audio: Tensor) -> Iterator[Tensor]:
    return counted(audio.split(CHUNK), len(audio))
