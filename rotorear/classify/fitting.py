"""Training the screen, the trees and the CNN, each on its own."""

import logging

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rotorear.classify import augment, decoys
from rotorear.classify.copies import signatures
from rotorear.classify.data import Classes, Labelled, decode_labelled, stack_windows, to_half
from rotorear.classify.features import SCREEN_FRAMES, Features, Mels
from rotorear.classify.members import Cnn, Trees
from rotorear.classify.model import Design, Model
from rotorear.clips import Clips
from rotorear.config import TRAINING_KEYS, Settings
from rotorear.errors import RotorearError, listing
from rotorear.runtime.device import batch_size, choose_device, storage_device
from rotorear.runtime.progress import progress
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.training import TrainingConfig, train

log = logging.getLogger(__name__)

_ROUNDS, _MULTICLASS_ROUNDS = 600, 150
_TOTAL_RATE = 60  # the trees' learning rate times their rounds
_AUGMENTED_ROWS = 16384  # added to the trees' rows; it matters when there are few clips
_MIN_DRAWS = 2048  # in an epoch of the CNN
_DECOYS = 96 * decoys.BATCH


def fit(data: Labelled, classes: Classes, settings: Settings, trees: int | None) -> Model:
    device = choose_device(settings)
    return fit_model(*decode_labelled(data, classes, settings), classes, settings, device, trees)


def fit_model(
    clips: Clips,
    truth: NDArray[np.int64],
    classes: Classes,
    settings: Settings,
    device: torch.device,
    rounds: int | None,
) -> Model:
    """`truth` has each clip's index into the classes."""
    if not (rounds is None or (isinstance(rounds, int | np.integer) and rounds > 0)):
        raise RotorearError(f"trees must be a whole number from 1 up, not {rounds!r}.")
    if missing := [name for n, name in enumerate(classes.names) if n not in truth]:
        raise RotorearError(f"Training needs usable clips of each class. None:{listing(missing)}")
    counts = (f"{np.sum(truth == n)} {name!r}" for n, name in enumerate(classes.names))
    log.info("Training on %d clips: %s.", len(clips), ", ".join(counts))
    rounds = int(rounds or (_ROUNDS if len(classes.names) == 2 else _MULTICLASS_ROUNDS))
    with seeded(settings.seed, device), plain_torch(device, grad=True):
        labels, features = torch.from_numpy(truth[clips.owners]), Features().to(device)
        audio = stack_windows(clips, spare=_DECOYS if classes.background else 0)
        real, decoy_rows = audio[: len(labels)], audio[len(labels) :]
        if len(decoy_rows):
            _fill_with_decoys(decoy_rows, real, labels)
        frames = (features.screen_frames(x.to(device)) for x in real.split(batch_size(device)))
        tones = torch.cat([features.texture.detail(mel).mean(1) for mel in frames]).cpu().numpy()
        varied = augment.share_to_vary(*map(torch.from_numpy, (clips.mean_by_clip(tones), truth)))
        storage = storage_device(audio.nbytes, device)
        rows = augment.balanced_rows(labels, len(decoy_rows)).to(storage)
        audio, labels = audio.to(storage), labels.to(storage)
        augmenter = augment.Augmenter(audio, labels, classes.background, features, varied)
        screen, trees = _fit_trees(augmenter, rows, len(real), rounds, settings.seed)
        cnn = Cnn(len(classes.names)).to(device)

        def loss(targets: Tensor, *sounds: Tensor) -> Tensor:
            return F.cross_entropy(cnn(augment.spec_augment(augmenter(*sounds).fine)), targets)

        train(
            cnn,
            loss,
            [rows],
            settings.pick(TrainingConfig, precision="fp32", eager=True),  # its loss takes FFTs
            schedule=lambda done: torch.minimum(25 * done + 0.05, 2 * (1 - done)).clamp(max=1),
            draws=max(len(real), _MIN_DRAWS),
            fetch=lambda batch: (augmenter.labels[batch], *augmenter.fetch(batch)),
        )
    used = {key: getattr(settings, key) for key in TRAINING_KEYS} | {"trees": rounds}
    trained_on = clips.fingerprints, signatures(real)
    return Model(classes, Design(), features, screen, trees, cnn, used, *trained_on)


def _fill_with_decoys(out: Tensor, real: Tensor, labels: Tensor) -> None:
    """Decoys get the levels of the sounds to be detected, so that loudness is no clue."""
    backgrounds, levels = (labels == 0).nonzero()[:, 0], augment.levels_of(real)[labels != 0]
    with progress("Making decoys", len(out), "window") as bar:
        for part in out.split(decoys.BATCH):
            made = decoys.make_decoys(real[_draw(backgrounds, decoys.BATCH)])
            part.copy_(to_half(made * _draw(levels, decoys.BATCH)))
            bar.update(len(part))


def _draw(values: Tensor, count: int) -> Tensor:
    return values[torch.randint(len(values), (count,), device=values.device)]


@torch.no_grad()
def _fit_trees(
    augmenter: augment.Augmenter, rows: Tensor, real: int, rounds: int, seed: int
) -> tuple[Trees, Trees]:
    """The screen and the trees, on the first `real` windows as they are and on augmented `rows`."""
    drawn, features = _draw(rows, _AUGMENTED_ROWS), augmenter.features
    device = features.window.device
    for_screen, for_trees = [], []

    def add(mels: Mels) -> None:
        for_screen.append(features.for_screen(mels.fine[:, SCREEN_FRAMES]))
        for_trees.append(features.for_trees(mels))

    for part in augmenter.audio[:real].split(batch_size(device)):
        add(features(part.to(device)))
    for part in drawn.split(batch_size(device)):
        add(augmenter(*(sounds.to(device) for sounds in augmenter.fetch(part))))
    labels = torch.cat([augmenter.labels[:real], augmenter.labels[drawn]])
    rate = _TOTAL_RATE / rounds
    screen = Trees.fit(torch.cat(for_screen), labels, max(1, rounds // 2), rate, seed)
    return screen, Trees.fit(torch.cat(for_trees), labels, rounds, rate, seed)
