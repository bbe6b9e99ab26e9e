"""The work of the classify commands."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rotorear.classify.classifier import CHUNK, MEMBERS, Classifier, decode, stack_windows, to_half
from rotorear.classify.data import Labelled, choose_classes
from rotorear.classify.evaluation import Probabilities, Truth, deal_groups
from rotorear.clips import Clip, Clips
from rotorear.config import Settings
from rotorear.errors import RotorearError, listing
from rotorear.runtime.device import choose_device
from rotorear.runtime.energy import Meter
from rotorear.runtime.progress import progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictions:
    """Clips of known class, and each member's probabilities for them."""

    classes: tuple[str, str]
    truth: Truth
    members: dict[str, Probabilities]


def fit(data: Labelled, positive: str | None, settings: Settings, trees: int) -> Classifier:
    classes = choose_classes(list(data.labels.values()), positive)
    device = choose_device(settings)
    clips, truth = _decode(data, classes, settings)
    log.info("Training on %d clips, %d of them %r.", len(clips), truth.sum(), classes[1])
    windows = torch.from_numpy(truth[clips.owners])
    classifier = Classifier.fit(stack_windows(clips), windows, classes, settings, device, trees)
    classifier.trained_on = clips.fingerprints
    return classifier


def evaluate(
    classifier: Classifier, data: Labelled, settings: Settings, meter: Meter, fast: bool
) -> Predictions:
    if unknown := sorted(set(data.labels.values()) - set(classifier.classes)):
        raise RotorearError(
            f"The model knows {' and '.join(classifier.classes)}, not:{listing(unknown)}"
        )
    clips, truth = _decode(data, classifier.classes, settings)
    known = set(classifier.trained_on.values())
    if heard := sum(fingerprint in known for fingerprint in clips.fingerprints.values()):
        log.warning("%d of these clips were in the training data, so the figures flatter.", heard)
    audio = stack_windows(clips)
    with meter.measure("features and inference"):
        windows = classifier.probabilities(_counted(audio.split(CHUNK), len(audio)), fast=fast)
    return Predictions(
        classifier.classes, truth, {m: clips.mean_by_clip(p) for m, p in windows.items()}
    )


def cross_validate(
    data: Labelled, positive: str | None, settings: Settings, trees: int, folds: int | None
) -> Predictions:
    """Judge each clip by a model that saw none of its group. Without `folds`, each group is one."""
    classes = choose_classes(list(data.labels.values()), positive)
    device = choose_device(settings)
    clips, truth = _decode(data, classes, settings)
    groups = [data.groups[clip.name] for clip in clips]
    fold_of = np.array(deal_groups(groups, truth, folds) if folds else groups)[clips.owners]
    names, audio, windows = np.unique(fold_of), stack_windows(clips), truth[clips.owners]
    if not 2 <= len(names) <= 20:
        raise RotorearError(
            f"The column gives {len(names)} folds, and 2 to 20 are needed. To keep sources "
            "together, use --group-column."
        )
    if lone := [name for name in names if len(set(windows[fold_of != name])) < 2]:
        raise RotorearError(f"Without fold {lone[0]}, only one class is left to train on.")
    members = {member: np.zeros(len(audio)) for member in (*MEMBERS, "both, fast")}
    for name in names:
        log.info("Holding out fold %s.", name)
        out = fold_of == name
        classifier = Classifier.fit(
            audio[~out], torch.from_numpy(windows[~out]), classes, settings, device, trees
        )
        found = classifier.probabilities(audio[out].split(CHUNK))
        found["both, fast"] = classifier.probabilities(audio[out].split(CHUNK), fast=True)["both"]
        for member, probabilities in found.items():
            members[member][out] = probabilities
    return Predictions(classes, truth, {m: clips.mean_by_clip(p) for m, p in members.items()})


def predict(
    classifier: Classifier,
    paths: list[Path],
    settings: Settings,
    meter: Meter,
    *,
    fast: bool,
    peak: bool,
) -> dict[str, float]:
    """Each file's probability: the mean over its windows or, if `peak`, the highest."""
    clips = decode([Clip(str(path), path) for path in paths], settings)
    chunks = _counted(map(to_half, clips.batches(CHUNK // 4)), len(clips.owners))
    with meter.measure("features and inference"):
        windows = classifier.probabilities(chunks, fast=fast)["both"]
    pooled = np.maximum.reduceat(windows, clips.starts) if peak else clips.mean_by_clip(windows)
    return dict(zip((clip.name for clip in clips), pooled.tolist(), strict=True))


def _decode(data: Labelled, classes: tuple[str, str], settings: Settings) -> tuple[Clips, Truth]:
    clips = decode(data.clips, settings, skip_bad=data.has_empty_clips)
    return clips, np.array([data.labels[clip.name] == classes[1] for clip in clips])


def _counted(chunks: Iterable[Tensor], total: int) -> Iterator[Tensor]:
    with progress("Classifying", total, "window") as bar:
        for chunk in chunks:
            yield chunk
            bar.update(len(chunk))
