"""An enrolment's detectors as one module, from audio to the figures of each window."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from rotorear.audio import Samples
from rotorear.clips import Condition
from rotorear.config import Settings, load_settings
from rotorear.detectors.base import Detector
from rotorear.detectors.orders import OrderDetector
from rotorear.detectors.saving import model_content, restore_model, save_model
from rotorear.features.bands import Profile
from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines import FINE, LineSpectra
from rotorear.lines.orders import pooled
from rotorear.monitor.records import FIGURES, Records, as_records
from rotorear.runtime.device import batch_size, choose_device
from rotorear.runtime.torchstate import plain_torch


class TorchModel(nn.Module):
    """`orders` gives the speed and the symptoms. A named detector's `folds` give the score."""

    def __init__(self, orders: OrderDetector, folds: Sequence[Detector] = ()) -> None:
        super().__init__()
        self.orders, self.folds = orders, nn.ModuleList(folds)
        self.detectors: list[Detector] = list(folds) or [orders]
        self.rate, self.batch_size = orders.settings.sr, batch_size(orders.device)
        self.hertz = pooled(orders.orders.hertz[None])[0].cpu().numpy()  # of a profile's bands

    def forward(self, audio: Tensor, rows: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(n, samples) and, if they are known, their rows -> (n, FIGURES) and (n, bands)."""
        spectra = self.orders.spectra(self.orders.front_end(audio) if rows is None else rows)
        figures = self.orders.figures(spectra)
        figures["score"] = _score(self.detectors, audio) if self.folds else 0 * figures["rpm"]
        stacked = torch.stack([figures[name] for name in FIGURES], dim=1)
        return stacked, self.orders.profile(spectra.steady, figures["rpm"])

    def measure(self, audio: Samples, rows: Samples | None = None) -> tuple[Records, Profile]:
        inputs = [
            torch.from_numpy(x).split(self.batch_size) for x in (audio, rows) if x is not None
        ]
        with plain_torch(device := self.orders.device):
            parts = [self(*(x.to(device) for x in batch)) for batch in zip(*inputs, strict=True)]
            figures, bands = (torch.cat(x).cpu().numpy() for x in zip(*parts, strict=True))
        return as_records(FIGURES, figures), bands

    def save(self, path: Path, enrolment: dict[str, Any]) -> None:
        orders = {"orders": model_content(self.orders)} if self.folds else {}
        _save_folds(self.detectors, path, enrolment | orders)


class Format1Model:
    """Of model format 1, which has no tachometer and no symptoms: only its lines' strength."""

    def __init__(self, detectors: list[Detector], sound: dict[str, Any]) -> None:
        self.detectors, self.sound, self.device = detectors, sound, detectors[0].device
        self.rate, self.batch_size = detectors[0].settings.sr, batch_size(self.device)
        with plain_torch(self.device):
            self.lines = LineSpectra(self.rate).to(self.device)

    def measure(self, audio: Samples) -> tuple[Records, Profile]:
        with plain_torch(self.device):
            tensor, lines = torch.from_numpy(audio).to(self.device), self.lines
            spectra = lines(at_one_level(tensor))
            pattern = DB_PER_LOG * lines.prominence(lines.at_speed(spectra))[:, FINE]
            strength = (pattern * (lines.hertz < 3500)).square().mean(1).sqrt()
            snr = strength / (0.4 * self.sound["strength"])  # heard from 0.4 of the enrolled
            level = 20 * (tensor.std(1) + 1e-9).log10()
            figures = torch.stack([_score(self.detectors, tensor), snr, level, level], dim=1)
            names = ("score", "line_snr", "level", "blade_pass_level")
            return as_records(names, figures.cpu().numpy()), lines.profiles(spectra)

    def save(self, path: Path, enrolment: dict[str, Any]) -> None:
        _save_folds(self.detectors, path, enrolment | {"sound": self.sound})


def restore(content: dict[str, Any], path: Path, settings: Settings) -> TorchModel | Format1Model:
    device, enrolment = choose_device(settings), content["enrolment"]
    others = [{"state": state, "response": None} for state in enrolment["other_states"]]
    folds = [restore_model(content | fold, path, settings, device) for fold in ({}, *others)]
    if "sound" in enrolment:
        return Format1Model(folds, enrolment["sound"])
    if "orders" not in enrolment:
        return TorchModel(cast(OrderDetector, folds[0]))
    orders = restore_model(enrolment["orders"], path, load_settings(), device)
    return TorchModel(cast(OrderDetector, orders), folds)


def at_one_level(audio: Tensor) -> Tensor:
    """With an RMS of 0.05, so that no detector can go by loudness."""
    audio = audio - audio.mean(1, keepdim=True)
    return audio * (0.05 / (audio.square().mean(1, keepdim=True).sqrt() + 1e-9))


def _score(folds: Sequence[Detector], audio: Tensor) -> Tensor:
    audio = at_one_level(audio)
    if torch.compiler.is_exporting():  # where the number of rows is not known
        return torch.stack([fold(audio, torch.tensor(0)) for fold in folds]).mean(0)
    rows, conditions = folds[0].front_end(audio), [Condition()] * len(audio)
    return torch.stack([fold.score_windows(rows, conditions) for fold in folds]).mean(0)


def _save_folds(folds: Sequence[Detector], path: Path, enrolment: dict[str, Any]) -> None:
    """The first is stored as any detector is, so that `rotorear.load` opens it."""
    others = {"other_states": [detector.state() for detector in folds[1:]]}
    save_model(folds[0], path, enrolment=enrolment | others)
