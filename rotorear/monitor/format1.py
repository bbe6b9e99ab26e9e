"""Enrolments of model format 1, which told steady flight by lines that last.

Their scores depend on which windows count, so they keep that gate. They have no tachometer.
"""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rotorear.audio import Block, Samples, Source
from rotorear.config import WINDOW_SECONDS, Settings
from rotorear.detectors.base import Detector
from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines import FINE, LineSpectra, sample
from rotorear.lines.bands import Profile, profiles
from rotorear.monitor.gate import Gate, State, States
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.records import Mask, Records, as_records, runs_of
from rotorear.monitor.scanning import Scan
from rotorear.monitor.torchmodel import at_one_level, mean_score, restore_folds, save_folds
from rotorear.runtime.device import batch_size
from rotorear.runtime.torchstate import plain_torch


class Format1Model:
    """In its records, `clarity` is the strength of the lines shared with the window before."""

    def __init__(self, detectors: list[Detector], sound: dict[str, Any]) -> None:
        self.detectors, self.sound, self.device = detectors, sound, detectors[0].device
        self.rate, self.batch_size = detectors[0].settings.sr, batch_size(self.device)
        with plain_torch(self.device):
            self.lines = lines = LineSpectra(self.rate).to(self.device)
            speeds = torch.linspace(-0.1, 0.1, 21, device=self.device).exp()[:, None]
            pattern = lines.hertz.new_tensor(sound["pattern"]).expand(len(speeds), 1, -1)
            moved = sample(pattern, lines.band_of(lines.hertz / speeds))[:, 0]
            self.templates = F.normalize(moved).T

    def measure(self, audio: Samples) -> tuple[Records, Profile]:
        with plain_torch(self.device):
            raw = torch.from_numpy(audio).to(self.device)
            levelled, lines = at_one_level(raw), self.lines
            spectra = lines(levelled)
            pattern = DB_PER_LOG * lines.prominence(lines.at_speed(spectra))[:, FINE]
            pattern = pattern * (lines.hertz < 3500)
            before = torch.cat([pattern[:1], pattern[:-1]])
            lasting = (pattern * before).mean(1).clamp(min=0).sqrt()
            figures = {
                "score": mean_score(self.detectors, levelled),
                "clarity": lasting * (F.cosine_similarity(pattern, before) > 0.3),
                "likeness": (F.normalize(pattern) @ self.templates).amax(1),
                "mains": _mains_share(levelled),
                "level": 20 * (raw.std(1, correction=0) + 1e-9).log10(),
            }
            columns = {name: values.cpu().numpy() for name, values in figures.items()}
            return as_records(columns, len(audio)), profiles(lines, spectra)

    def save(self, path: Path, enrolment: dict[str, Any]) -> None:
        save_folds(self.detectors, path, enrolment | {"sound": self.sound})


class Format1Monitor(Monitor):
    model: Format1Model

    @classmethod
    def read(
        cls, content: dict[str, Any], path: Path, settings: Settings, device: torch.device
    ) -> Self:
        enrolment = {"gate": asdict(Gate(True)), "rpm": None, "limits": {}} | content["enrolment"]
        model = Format1Model(restore_folds(content, path, settings, device), enrolment["sound"])
        return cls.restore(model, enrolment)

    def _start(self, source: Source, blocks: Iterable[Block] | None = None) -> Scan:
        return _Format1Scan(self, source, blocks)


class _Format1Scan(Scan):
    monitor: Format1Monitor
    _previous: Samples | None = None

    def _measure(self, audio: Samples) -> tuple[Records, Profile]:
        before, self._previous = audio[:1] if self._previous is None else self._previous, audio[-1:]
        records, spectra = super()._measure(np.concatenate([before, audio]))
        return records[1:], spectra[1:]

    def _audible(self, records: Records) -> Mask:
        return np.asarray(records["clarity"] > 0)

    def _doubtful(self, records: Records) -> Mask:
        return np.zeros(len(records), bool)

    def _states(self, records: Records) -> States:
        sound, level = self.monitor.model.sound, records["level"]
        strength, links = records["clarity"], records["clarity"][1:]
        if len(links):
            strength = np.maximum(np.append(0, links), np.append(links, 0))
        # The more a window resembles the enrolled sound, the less line strength it needs.
        needed = np.interp(records["likeness"], (0.2, 0.33, 0.6), (0.65, 0.5, 0.25))
        running = strength >= np.maximum(needed * sound["strength"], 0.7)
        familiar = records["likeness"] >= 0.6
        running &= familiar | sound["hums"] | (records["mains"] < 0.5)
        if running.any():
            clear = running & (strength >= min(0.65 * sound["strength"], strength[running].max()))
            running &= familiar | (level > np.percentile(level[clear], 75) - 8)
        running[1:-1] |= running[:-2] & running[2:]
        states = np.full(len(records), State.OFF, np.int8)
        for start, stop in runs_of(running):
            if stop - start >= min(3, len(running) // 2):
                margin = int(stop - start > 3)  # next to a stop lie the take-off and the landing
                first, last = start + margin * (start > 0), stop - margin * (stop < len(running))
                states[first:last] = State.JUDGED
        clipped = records["clipped"] >= self.monitor.gate.clipped_share
        states[clipped & (running | (not running.any()))] = State.CLIPPED
        return states


def _mains_share(audio: Tensor) -> Tensor:
    """The share of each window's power within half a hertz of the mains frequency's harmonics."""
    spectrum, harmonics = torch.fft.rfft(audio), WINDOW_SECONDS * torch.arange(1, 13)[:, None]
    shares = [
        spectrum[:, (hz * harmonics + torch.arange(-1, 2)).flatten()].abs().square().sum(1)
        for hz in (50, 60)
    ]
    return torch.maximum(*shares) / (audio.square().sum(1) * audio.shape[1] / 2 + 1e-30)
