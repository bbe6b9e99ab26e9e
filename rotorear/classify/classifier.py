"""Training the two members apart, and averaging them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rotorear.classify.augment import Augmenter, balanced_rows, spec_augment
from rotorear.classify.network import Cnn
from rotorear.classify.spectra import RATE, SECONDS, Spectra
from rotorear.clips import Clip, Clips, read_clips
from rotorear.config import TRAINING_KEYS, Settings
from rotorear.errors import RotorearError, import_extra
from rotorear.runtime.device import batch_size, storage_device
from rotorear.runtime.progress import progress
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.storage.modelfile import read_model, write_model
from rotorear.training import TrainingConfig, train

MEMBERS = ("xgboost", "cnn", "both")
CHUNK = 2048  # windows for one call of the trees, whose threads are slow to start
_TREES = {
    "objective": "reg:logistic",
    "eta": 0.02,
    "max_depth": 4,
    "subsample": 0.7,
    "colsample_bytree": 0.3,
    "max_bin": 64,
}
_AUGMENTED_ROWS = 4096  # added to the trees' rows; it matters when there are few clips
_LEAST_DRAWS = 2048  # in an epoch of the CNN
_SURE = 0.005  # in fast mode, the CNN is spared where the trees are this near to 0 or 1


def import_xgboost() -> Any:
    xgboost = import_extra("xgboost", "classify")
    if tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 1):
        raise RotorearError(
            f"xgboost {xgboost.__version__} silently misreads the trees of later versions. Install "
            '3.1 or later: `pip uninstall xgboost`, then `pip install ".[classify]"` in a checkout.'
        )
    return xgboost


def decode(clips: list[Clip], settings: Settings, *, skip_bad: bool = False) -> Clips:
    skip_bad = skip_bad or settings.skip_bad
    return read_clips(
        clips, RATE, threads=settings.n_workers, skip_bad=skip_bad, seconds=SECONDS, lenient=True
    )


def to_half(windows: NDArray[np.float32]) -> Tensor:
    """Audio is held as float16."""
    return torch.from_numpy(windows).clamp(-6e4, 6e4).half()


def stack_windows(clips: Clips) -> Tensor:
    """All windows in one tensor."""
    audio = torch.empty(len(clips.owners), clips.window, dtype=torch.float16)
    for part, windows in zip(audio.split(256), clips.batches(256), strict=True):
        part.copy_(to_half(windows))
    return audio


@dataclass
class Classifier:
    classes: tuple[str, str]  # the background, then the positive class
    booster: Any
    cnn: Cnn
    spectra: Spectra
    settings: dict[str, Any]
    trained_on: dict[str, str] = field(default_factory=dict)  # clip name -> fingerprint

    @classmethod
    def fit(
        cls,
        audio: Tensor,
        positive: Tensor,
        classes: tuple[str, str],
        settings: Settings,
        device: torch.device,
        trees: int,
    ) -> "Classifier":
        """Fit to (n, samples) windows and their (n,) truth."""
        if positive.all() or not positive.any():
            raise RotorearError("Training needs usable clips of both classes.")
        with seeded(settings.seed, device), plain_torch(device, grad=True):
            home = storage_device(audio.nbytes, device)
            audio, positive, spectra = audio.to(home), positive.to(home), Spectra().to(device)
            augment, rows = Augmenter(audio, positive, spectra), balanced_rows(positive)
            booster = _fit_trees(augment, rows, positive, trees, settings.seed)
            cnn = Cnn().to(device)

            def loss(truth: Tensor, *sounds: Tensor) -> Tensor:
                logits = cnn(spec_augment(augment(*sounds).fine))
                return F.binary_cross_entropy_with_logits(logits, truth.float())

            train(
                cnn,
                loss,
                [rows],
                settings.pick(
                    TrainingConfig, precision="fp32", compile=False
                ),  # FFTs and dB need fp32
                schedule=lambda done: torch.minimum(25 * done + 0.05, 2 * (1 - done)).clamp(max=1),
                draws=max(len(audio), _LEAST_DRAWS),
                fetch=lambda batch: (positive[batch], *augment.fetch(batch)),
            )
        return cls(classes, booster, cnn, spectra, {k: getattr(settings, k) for k in TRAINING_KEYS})

    @torch.no_grad()
    def probabilities(
        self, chunks: Iterable[Tensor], *, fast: bool = False
    ) -> dict[str, NDArray[np.float32]]:
        """Each member's probability of the positive class, for each window of each chunk.

        If `fast`, the CNN is taken to agree with the trees wherever those are sure.
        """
        device = self.spectra.window.device
        size, results = batch_size(device), []
        for chunk in chunks:
            mels = [self.spectra(part.to(device)) for part in chunk.split(size)]
            summaries = torch.cat([self.spectra.summary(mel) for mel in mels]).cpu().numpy()
            by_trees = self.booster.inplace_predict(summaries)
            by_cnn = by_trees.copy()
            asked = np.flatnonzero(abs(by_trees - 0.5) < (0.5 - _SURE if fast else 1))
            if len(asked):
                inputs = [mels[row // size].fine[row % size] for row in asked]
                logits = [
                    self.cnn(torch.stack(inputs[n : n + size])) for n in range(0, len(inputs), size)
                ]
                by_cnn[asked] = torch.cat(logits).sigmoid().cpu().numpy()
            results.append(np.stack([by_trees, by_cnn, (by_trees + by_cnn) / 2]))
        return dict(zip(MEMBERS, np.concatenate(results, axis=1), strict=True))

    def save(self, path: Path) -> None:
        state = {
            "trees": torch.frombuffer(self.booster.save_raw("ubj"), dtype=torch.uint8),
            "cnn": {key: tensor.cpu() for key, tensor in self.cnn.state_dict().items()},
        }
        settings = {"classes": list(self.classes), **self.settings}
        write_model(path, {"settings": settings, "state": state, "trained_on": self.trained_on})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Classifier":
        content = read_model(path)
        settings, state = content["settings"], content["state"]
        if "classes" not in settings:
            raise RotorearError(
                f"{path} is a detector. `rotorear classify train` makes a classifier."
            )
        booster = import_xgboost().Booster(model_file=bytearray(state["trees"].numpy()))
        cnn = Cnn()
        cnn.load_state_dict(state["cnn"])
        background, positive = settings.pop("classes")
        return cls(
            (background, positive),
            booster,
            cnn.to(device).eval(),
            Spectra().to(device),
            settings,
            content["trained_on"],
        )


@torch.no_grad()
def _fit_trees(augment: Augmenter, rows: Tensor, positive: Tensor, trees: int, seed: int) -> Any:
    xgboost, spectra = import_xgboost(), augment.spectra
    drawn = rows[torch.randint(len(rows), (_AUGMENTED_ROWS,), device=rows.device)]
    size = batch_size(device := spectra.window.device)
    summaries = [spectra.summary(spectra(part.to(device))) for part in augment.audio.split(size)]
    for part in drawn.split(size):
        summaries.append(spectra.summary(augment(*(x.to(device) for x in augment.fetch(part)))))
    truth = torch.cat([positive, positive[drawn]]).float()
    matrix = xgboost.DMatrix(torch.cat(summaries).cpu().numpy(), truth.cpu().numpy())
    place = str(device) if xgboost.build_info()["USE_CUDA"] else "cpu"
    booster = xgboost.Booster(_TREES | {"seed": seed % 2**31, "device": place}, [matrix])
    with progress("Boosting", trees, "tree") as bar:
        for number in range(trees):
            booster.update(matrix, number)
            bar.update()
    booster.set_param({"device": "cpu"})  # its features come back to the host, 1 kB a window
    return booster
