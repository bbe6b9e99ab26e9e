"""An enrolment's detectors as one module, from audio to the figures of each window."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rotorear.audio import Samples
from rotorear.clips import Condition
from rotorear.config import Settings, load_settings
from rotorear.detectors.base import Detector
from rotorear.detectors.orders import OrderDetector
from rotorear.detectors.saving import model_content, restore_model, save_model
from rotorear.lines.bands import Profile
from rotorear.monitor.records import FIGURES, Records, records_of
from rotorear.runtime.device import batch_size
from rotorear.runtime.torchstate import plain_torch

_LEVEL = 0.05


class TorchModel(nn.Module):
    """`orders` gives the speed and the symptoms. A named detector's `folds` give the score."""

    def __init__(self, orders: OrderDetector, folds: Sequence[Detector] = ()) -> None:
        super().__init__()
        self.orders, self.folds = orders, nn.ModuleList(folds)
        self.detectors: list[Detector] = list(folds) or [orders]
        self.rate, self.batch_size = orders.settings.sr, batch_size(orders.device)

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        """(n, samples) -> (n, FIGURES) and (n, bands)."""
        figures, profiles = self.of_rows(self.orders.front_end(audio))
        if self.folds:
            score = mean_score(self.detectors, at_one_level(audio))
            figures = torch.cat([score[:, None], figures[:, 1:]], dim=1)
        return figures, profiles

    def of_rows(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The same from the rows of `orders`, and so with no score."""
        spectra = self.orders.orders.unpack(rows)
        figures = self.orders.figures(spectra)
        figures["score"] = torch.zeros_like(figures["rpm"])
        profiles = self.orders.profile(spectra.steady, figures["rpm"])
        return torch.stack([figures[name] for name in FIGURES], dim=1), profiles

    def measure(self, audio: Samples) -> tuple[Records, Profile]:
        with plain_torch(self.orders.device):
            return to_records(*self(torch.from_numpy(audio).to(self.orders.device)))

    def save(self, path: Path, enrolment: dict[str, Any]) -> None:
        if self.folds:
            enrolment = enrolment | {"orders": model_content(self.orders)}
        save_folds(self.detectors, path, enrolment)

    @classmethod
    def restore(
        cls, content: dict[str, Any], path: Path, settings: Settings, device: torch.device
    ) -> "TorchModel":
        detectors = restore_folds(content, path, settings, device)
        if (stored := content["enrolment"].get("orders")) is None:
            return cls(detectors[0])  # type: ignore[arg-type]
        return cls(restore_model(stored, path, load_settings(), device), detectors)  # type: ignore[arg-type]


def to_records(figures: Tensor, profiles: Tensor) -> tuple[Records, Profile]:
    return records_of(figures.cpu().numpy()), np.asarray(profiles.cpu().numpy())


def at_one_level(audio: Tensor) -> Tensor:
    """So that no detector can go by loudness."""
    audio = audio - audio.mean(1, keepdim=True)
    return audio * (_LEVEL / (audio.square().mean(1, keepdim=True).sqrt() + 1e-9))


def mean_score(folds: Sequence[Detector], audio: Tensor) -> Tensor:
    if torch.compiler.is_exporting():  # where the number of rows is not known
        return torch.stack([fold(audio, torch.tensor(0)) for fold in folds]).mean(0)
    rows, conditions = folds[0].front_end(audio), [Condition()] * len(audio)
    return torch.stack([fold.score_windows(rows, conditions) for fold in folds]).mean(0)


def save_folds(folds: Sequence[Detector], path: Path, enrolment: dict[str, Any]) -> None:
    """The first is stored as any detector is, so that `rotorear.load` opens it."""
    others = {"other_states": [detector.state() for detector in folds[1:]]}
    save_model(folds[0], path, enrolment=enrolment | others)


def restore_folds(
    content: dict[str, Any], path: Path, settings: Settings, device: torch.device
) -> list[Detector]:
    others = [{"state": state, "response": None} for state in content["enrolment"]["other_states"]]
    return [restore_model(content | own, path, settings, device) for own in ({}, *others)]
