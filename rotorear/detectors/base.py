"""The one interface of all detectors."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rotorear.audio import Samples
from rotorear.clips import Clips, Condition
from rotorear.config import FEATURE_KEYS, Settings
from rotorear.errors import RotorearError, listing
from rotorear.runtime.device import allocate, batch_size
from rotorear.runtime.progress import progress
from rotorear.training import Checkpoints


class Detector(ABC):
    """Learns from healthy clips, and scores any clip: higher is more anomalous.

    A detector implements `learn`, `score_windows`, `state` and `restore`, and may give itself a
    `front_end`.
    """

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings = settings
        self.device = device
        self.trained_on: dict[str, str] = {}  # clip name -> fingerprint
        self.history: list[float] = []  # each epoch's loss, for detectors that have one

    @abstractmethod
    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        """Fit to healthy clips. torch's generators are already seeded."""

    @abstractmethod
    def score_windows(self, windows: Tensor, conditions: Sequence[Condition], /) -> Tensor:
        """n rows of `front_end`, on the device -> (n,) scores, each from its own row alone."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What `learn` found, as tensors and plain values."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """The inverse of `state`."""

    def front_end(self, audio: Tensor) -> Tensor:
        """(n, samples) -> the rows that the detector works on: by default, the audio itself.

        It runs while files are still being read, so it cannot use anything that is learnt.
        """
        return audio

    @torch.no_grad()
    def front_end_on_host(self, audio: Samples) -> Samples:
        """`front_end`, in the form that `Clips` takes."""
        return self.front_end(torch.from_numpy(audio).to(self.device)).cpu().numpy()

    @classmethod
    def method(cls) -> str:
        """How the detector works, for a technical report: by default, the class's docstring."""
        return inspect.cleandoc(cls.__doc__ or "")

    def networks(self) -> list[nn.Module]:
        """The trained networks, for describing the detector."""
        modules = [value for value in vars(self).values() if isinstance(value, nn.Module)]
        return [module for module in modules if list(module.parameters())]

    def fit(self, clips: Clips, checkpoint_stem: Path | None = None) -> None:
        """Learn from healthy clips. Given a stem, training is checkpointed in files named so."""
        self._check_form(clips)
        self.trained_on = clips.fingerprints
        checkpoints = None
        if checkpoint_stem:
            keys = ("detector", "batch_size", "lr", "seed", *FEATURE_KEYS)
            run = {key: getattr(self.settings, key) for key in keys}
            run["clips"] = clips.digest
            checkpoints = Checkpoints(checkpoint_stem, run, self.settings.resume)
        torch.manual_seed(self.settings.seed)
        self.learn(clips, checkpoints)

    def score(self, clips: Clips) -> NDArray[np.float64]:
        """One score a clip: the mean over its windows."""
        self._check_form(clips)
        windows = self.map_windows(self.score_windows, clips, "Scoring").cpu().numpy()
        scores = clips.mean_by_clip(windows)
        if failed := [c.name for c, s in zip(clips, scores, strict=True) if not np.isfinite(s)]:
            raise RotorearError(f"The model gives no finite score for:{listing(failed)}")
        return scores

    def rows_of(self, clips: Clips) -> Tensor:
        """All rows of `front_end`: on the device, or on the host if they would crowd it."""
        return self.map_windows(lambda rows, _: rows, clips, "Features")

    @torch.no_grad()
    def map_windows(
        self, function: Callable[[Tensor, Sequence[Condition]], Tensor], clips: Clips, label: str
    ) -> Tensor:
        """Apply a function to all rows of `front_end` in batches, and collect what it gives."""
        conditions = clips.conditions
        results, done = torch.empty(0), 0
        with progress(label, len(conditions), "window") as bar:
            for batch in clips.batches(batch_size(self.device)):
                span, rows = slice(done, done + len(batch)), torch.from_numpy(batch).to(self.device)
                rows = function(rows if clips.front_end else self.front_end(rows), conditions[span])
                if not done:
                    results = allocate((len(conditions), *rows.shape[1:]), rows.dtype, self.device)
                results[span] = rows
                done = span.stop
                bar.update(len(batch))
        return results

    def _check_form(self, clips: Clips) -> None:
        if clips.rate != self.settings.sr:
            raise RotorearError(
                f"The clips are at {clips.rate} Hz; the detector needs {self.settings.sr} Hz."
            )
        if clips.front_end not in (None, self.front_end_on_host):
            raise RotorearError("The clips hold another detector's features.")
