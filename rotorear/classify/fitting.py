"""Training the screen and the two members, each apart."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rotorear.classify import decoys
from rotorear.classify.augment import (
    Augmenter,
    balanced_rows,
    levels_of,
    share_to_vary,
    spec_augment,
)
from rotorear.classify.data import Classes
from rotorear.classify.model import Design, Features, Model
from rotorear.classify.network import Cnn
from rotorear.classify.spectra import SCREEN_FRAMES, Mels
from rotorear.classify.trees import Trees
from rotorear.classify.windows import stack_windows, to_half
from rotorear.clips import Clips
from rotorear.config import TRAINING_KEYS, Settings
from rotorear.errors import RotorearError, listing
from rotorear.runtime.device import batch_size, storage_device
from rotorear.runtime.progress import progress
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.training import TrainingConfig, train

_ROUNDS, _MULTICLASS_ROUNDS = 600, 150
_TOTAL_RATE = 60  # the trees' learning rate times their rounds
_AUGMENTED_ROWS = 16384  # added to the trees' rows; it matters when there are few clips
_LEAST_DRAWS = 2048  # in an epoch of the CNN
_DECOYS = 96 * decoys.BATCH


def fit_model(
    clips: Clips,
    truth: NDArray[np.int64],
    classes: Classes,
    settings: Settings,
    device: torch.device,
    rounds: int | None,
) -> Model:
    """`truth` has each clip's index into the classes."""
    if missing := [name for n, name in enumerate(classes.names) if n not in truth]:
        raise RotorearError(f"Training needs usable clips of each class. None:{listing(missing)}")
    rounds = rounds or (_ROUNDS if len(classes.names) == 2 else _MULTICLASS_ROUNDS)
    with seeded(settings.seed, device), plain_torch(device, grad=True):
        real = torch.from_numpy(truth[clips.owners])
        audio = stack_windows(clips, spare=_DECOYS * classes.background)
        _fill_with_decoys(audio, real)
        home, design = storage_device(audio.nbytes, device), Design()
        features = Features(design).to(device)
        lines = _steady_lines(audio[: len(real)], clips, features)
        varied = share_to_vary(lines, torch.from_numpy(truth))
        augment = Augmenter(
            audio.to(home), real.to(home), classes.background, features.spectra, varied
        )
        rows = balanced_rows(real, len(audio) - len(real)).to(home)
        screen, trees = _fit_trees(augment, rows, len(real), features, rounds, settings.seed)
        cnn = Cnn(len(classes.names)).to(device)

        def loss(labels: Tensor, *sounds: Tensor) -> Tensor:
            return F.cross_entropy(cnn(spec_augment(augment(*sounds).fine)), labels)

        train(
            cnn,
            loss,
            [rows],
            settings.pick(TrainingConfig, precision="fp32", compile=False),  # for FFTs and dB
            schedule=lambda done: torch.minimum(25 * done + 0.05, 2 * (1 - done)).clamp(max=1),
            draws=max(len(real), _LEAST_DRAWS),
            fetch=lambda batch: (augment.labels[batch], *augment.fetch(batch)),
        )
    used = {key: getattr(settings, key) for key in TRAINING_KEYS} | {"trees": rounds}
    return Model(classes, design, features, screen, trees, cnn, used, clips.fingerprints)


def _fill_with_decoys(audio: Tensor, labels: Tensor) -> None:
    """The rows past the labelled ones. They get the finds' levels, so that level tells nothing."""
    real, spare = audio[: len(labels)], audio[len(labels) :]
    if not len(spare):
        return
    backgrounds, levels = (labels == 0).nonzero()[:, 0], levels_of(real)[labels != 0]
    with progress("Making decoys", len(spare), "window") as bar:
        for part in spare.split(decoys.BATCH):
            made = decoys.make_decoys(real[_draw(backgrounds, decoys.BATCH)])
            part.copy_(to_half(made * _draw(levels, decoys.BATCH)))
            bar.update(len(part))


def _steady_lines(audio: Tensor, clips: Clips, features: Features) -> Tensor:
    """(clips, bands): the spectrogram's detail, as each clip's mean."""
    device = features.spectra.window.device
    mels = (features.spectra.for_screen(x.to(device)) for x in audio.split(batch_size(device)))
    windows = torch.cat([features.texture.detail(mel).mean(1) for mel in mels])
    return torch.from_numpy(clips.mean_by_clip(windows.cpu().numpy()))


def _draw(values: Tensor, count: int) -> Tensor:
    return values[torch.randint(len(values), (count,), device=values.device)]


@torch.no_grad()
def _fit_trees(
    augment: Augmenter, rows: Tensor, real: int, features: Features, rounds: int, seed: int
) -> tuple[Trees, Trees]:
    """The screen and the trees, on the `real` windows as they are and on augmented `rows`."""
    drawn, device = _draw(rows, _AUGMENTED_ROWS), features.spectra.window.device
    for_screen, for_trees = [], []

    def add(mels: Mels) -> None:
        for_screen.append(features.for_screen(mels.fine[:, SCREEN_FRAMES]))
        for_trees.append(features.for_trees(mels))

    for part in augment.audio[:real].split(batch_size(device)):
        add(features.spectra(part.to(device)))
    for part in drawn.split(batch_size(device)):
        add(augment(*(sounds.to(device) for sounds in augment.fetch(part))))
    labels, rate = torch.cat([augment.labels[:real], augment.labels[drawn]]), _TOTAL_RATE / rounds
    screen = Trees.fit(torch.cat(for_screen), labels, max(1, rounds // 2), rate, seed)
    return screen, Trees.fit(torch.cat(for_trees), labels, rounds, rate, seed)
