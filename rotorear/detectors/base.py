"""The one interface of all detectors: audio -> windows -> front_end -> rows -> scores."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rotorear.audio import Samples
from rotorear.clips import Clip, Clips, Condition, FrontEnd, fingerprint, read_clips
from rotorear.config import Settings
from rotorear.detectors import REGISTRY, detector_class
from rotorear.detectors.config import DetectorConfig, MelConfig
from rotorear.errors import RotorearError, listing
from rotorear.runtime.device import allocate, batch_size
from rotorear.runtime.progress import progress
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.training import Checkpoints, TrainingConfig


class Detector(nn.Module, ABC):
    """Learns from healthy clips, and scores any clip: higher is more anomalous.

    A detector implements `learn` and `score_windows`, and may give itself a `front_end`. For
    parameters of its own, it annotates `settings` with a subclass of `DetectorConfig`.
    """

    settings: DetectorConfig

    def __init__(self, settings: DetectorConfig, device: torch.device) -> None:
        super().__init__()
        self.settings = settings
        self.device = device
        self.trained_on: dict[str, str] = {}  # clip name -> fingerprint
        self.trained_conditions: list[Condition] = []  # the training clips' conditions, sorted
        self.history: list[float] = []  # each epoch's loss, for detectors that have one

    def front_end(self, audio: Tensor) -> Tensor:
        """(n, samples) -> the rows that the detector works on: by default, the audio itself.

        It runs while files are still being read, so it cannot use anything that is learnt.
        """
        return audio

    def build_networks(self) -> None:
        """Create the networks, before `learn` and before `restore`."""

    @abstractmethod
    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        """Fit to healthy clips. torch's generators are already seeded."""

    @abstractmethod
    def score_windows(self, windows: Tensor, conditions: Sequence[Condition], /) -> Tensor:
        """n rows of `front_end`, on the device -> (n,) scores, each from its own row alone."""

    def embed_windows(self, windows: Tensor) -> Tensor:
        """n rows of `front_end` -> (n, dimensions): by default, the rows themselves."""
        return windows.flatten(1)

    def state(self) -> dict[str, Any]:
        """What `learn` found, as tensors and plain values: by default, parameters and buffers."""
        return {key: tensor.cpu() for key, tensor in self.state_dict().items()}

    def restore(self, state: dict[str, Any]) -> None:
        """The inverse of `state`."""
        parameters = dict(self.named_parameters(remove_duplicate=False))
        for key in (key for key in state if key not in parameters):  # their sizes were learnt too
            owner, _, name = key.rpartition(".")
            self.get_submodule(owner).register_buffer(name, state[key].to(self.device, copy=True))
        self.load_state_dict(state)

    @classmethod
    def method(cls) -> str:
        """How the detector works, for a technical report: by default, the class's docstring."""
        return inspect.cleandoc(cls.__doc__ or "")

    @classmethod
    def config_class(cls) -> type[DetectorConfig]:
        """The annotation of `settings`. Without one, a detector gets the log-mel settings too."""
        owner = next(base for base in cls.__mro__ if "settings" in inspect.get_annotations(base))
        found: type[DetectorConfig] = inspect.get_annotations(owner, eval_str=True)["settings"]
        return MelConfig if owner is Detector else found

    def source_files(self) -> list[Path]:
        """The files of its classes, so that a result can record which code it is of."""
        modules = (
            inspect.getmodule(base) for base in type(self).__mro__ if issubclass(base, Detector)
        )
        paths = (Path(getattr(module, "__file__", None) or "") for module in modules)
        return [path for path in paths if path.is_file()]

    def networks(self) -> list[nn.Module]:
        """The trained networks, for describing the detector."""
        return [module for module in self.children() if list(module.parameters())]

    def read_clips(self, clips: Sequence[Clip], *, features: bool = True, **options: Any) -> Clips:
        """Decode clips for this detector: into its rows or, without `features`, as audio."""
        front_end = self.host_front_end() if features else None
        rate, seconds = self.settings.sr, self.settings.window_seconds
        return read_clips(clips, rate, seconds=seconds, front_end=front_end, **options)

    def host_front_end(self) -> FrontEnd:
        return FrontEnd(self.front_end_key, self._front_end_on_host)

    @cached_property
    def front_end_key(self) -> Hashable:
        """The front end's code and settings and, in case it draws on the seed, what it gives."""
        settings = asdict(self.settings).items()
        own = [pair for pair in settings if pair[0] not in TrainingConfig.__dataclass_fields__]
        with seeded(self.settings.seed, self.device):
            rows = self._front_end_on_host(self.probe_audio())
        return type(self).front_end, repr(own), fingerprint([rows.reshape(-1, 1)])

    def fit(self, clips: Clips, checkpoints: Checkpoints | None = None) -> None:
        """Learn from healthy clips."""
        self._check_form(clips)
        self.trained_on, self.trained_conditions = clips.fingerprints, sorted(set(clips.conditions))
        if checkpoints:
            checkpoints = replace(checkpoints, run=asdict(self.settings) | {"clips": clips.digest})
        with seeded(self.settings.seed, self.device), plain_torch(self.device, grad=True):
            self.build_networks()
            self.to(self.device).train().learn(clips, checkpoints)
        self.eval()

    def score(self, clips: Clips) -> NDArray[np.float64]:
        """One score a clip: the mean over its windows."""
        self._check_form(clips)
        windows = self.map_windows(self.score_windows, clips, "Scoring").cpu().numpy()
        scores = clips.mean_by_clip(windows)
        if failed := [c.name for c, s in zip(clips, scores, strict=True) if not np.isfinite(s)]:
            raise RotorearError(f"The model gives no finite score for:{listing(failed)}")
        return scores

    def forward(self, audio: Tensor, group: Tensor | int = 0) -> Tensor:
        """(n, samples) -> (n,) scores, under the condition at that place in `trained_conditions`.

        It is what gets exported, and there `group` is a tensor, which only subclasses can use.
        """
        known = self.trained_conditions or [Condition()]
        conditions = [known[0]] if isinstance(group, Tensor) else [known[group]] * len(audio)
        return self.score_windows(self.front_end(audio), conditions)

    def rows_of(self, clips: Clips) -> Tensor:
        """All rows of `front_end`: on the device, or on the host if they would crowd it."""
        return self.map_windows(lambda rows, _: rows, clips, "Features")

    def map_windows(
        self, function: Callable[[Tensor, Sequence[Condition]], Tensor], clips: Clips, label: str
    ) -> Tensor:
        """Apply a function to all rows of `front_end` in batches, and collect what it gives."""
        conditions = clips.conditions
        results, done = torch.empty(0), 0
        with plain_torch(self.device), progress(label, len(conditions), "window") as bar:
            for batch in clips.batches(batch_size(self.device)):
                span, rows = slice(done, done + len(batch)), torch.from_numpy(batch).to(self.device)
                rows = self.front_end(rows) if clips.front_end_key is None else rows
                rows = function(rows, conditions[span])
                if not done:
                    results = allocate((len(conditions), *rows.shape[1:]), rows.dtype, self.device)
                results[span] = rows
                done = span.stop
                bar.update(len(batch))
        return results

    def probe_audio(self) -> Samples:
        """Two fixed windows of a rotor in noise. Stored models depend on them never changing."""
        turns = np.outer([131, 163], np.arange(self.settings.window) / self.settings.sr)
        rotor = sum(np.sin(2 * np.pi * order * turns) / order for order in range(1, 13))
        return np.asarray(0.03 * (rotor + np.random.RandomState(0).randn(*turns.shape)), "f4")

    def probe_response(self, audio: Tensor) -> Tensor:
        """What the fitted detector computes, in enough detail to show that its code changed."""
        return Detector.forward(self, audio)

    def _front_end_on_host(self, audio: Samples) -> Samples:
        with plain_torch(self.device):
            return self.front_end(torch.from_numpy(audio).to(self.device)).cpu().numpy()

    def _check_form(self, clips: Clips) -> None:
        if not isinstance(clips, Clips):
            raise RotorearError("For files and arrays, use rotorear.fit and rotorear.score.")
        if (clips.rate, clips.window) != (self.settings.sr, self.settings.window):
            raise RotorearError("The clips were read at another rate, or in other windows.")
        if clips.front_end_key not in (None, self.front_end_key):
            raise RotorearError("The clips hold another detector's features.")


def new_detector(settings: Settings, device: torch.device) -> Detector:
    """The unfitted detector that a command's settings ask for."""
    kind, name = detector_class(settings.detector), settings.detector
    if name not in REGISTRY:  # only the file's own name is kept, and never to import it by
        file = Path(getattr(inspect.getmodule(kind), "__file__", None) or "file.py").name
        registered = {place: key for key, place in REGISTRY.items()}
        name = registered.get(f"{kind.__module__}:{kind.__name__}", f"{file}:{kind.__name__}")
    return construct(kind, settings.pick(kind.config_class(), detector=name), device)


def construct(kind: type[Detector], config: DetectorConfig, device: torch.device) -> Detector:
    with seeded(config.seed, device), plain_torch(device):
        return kind(config, device).to(device)
