"""The one interface of all detectors: audio -> windows -> front_end -> rows -> scores."""

import hashlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rotorear.audio import Samples
from rotorear.clips import Clip, Clips, Condition, FrontEnd, read_clips
from rotorear.clips.tensors import stack_rows
from rotorear.config import Settings
from rotorear.detectors import detector_class, stored_name
from rotorear.detectors.config import DetectorConfig as DetectorConfig
from rotorear.detectors.config import MelConfig
from rotorear.errors import RotorearError, listing
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import eval_mode, plain_torch
from rotorear.training import Checkpoints, TrainingConfig
from rotorear.training.run import collect_runs

Scores = NDArray[np.float64]


class Detector(nn.Module, ABC):
    """Learns from healthy clips, and scores any clip: higher is more anomalous.

    A detector implements `learn` and `score_windows`, and may give itself a `front_end`. For
    parameters of its own, it annotates `settings` with a subclass of `DetectorConfig`.
    """

    settings: DetectorConfig
    scores_while_learning = False  # whether it can score between epochs, for --eval-every

    def __init__(self, settings: DetectorConfig, device: torch.device) -> None:
        super().__init__()
        self.settings = settings
        self.device = device
        self.trained_on: dict[str, str] = {}  # clip name -> fingerprint
        self.trained_conditions: list[Condition] = []  # the training clips' conditions, sorted
        self.history: list[float] = []  # each epoch's loss, for detectors that have one
        self.provenance: dict[str, Any] = {}  # the code and data that it was trained with
        self.member_classes: Sequence[type[Detector]] = ()  # those that `restore` may build

    def front_end(self, audio: Tensor) -> Tensor:
        """(n, samples) -> the rows that the detector works on: by default, the audio itself.

        It runs in eval mode while files are still being read, so it cannot use anything learnt.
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
        declared: type[DetectorConfig] = inspect.get_annotations(owner, eval_str=True)["settings"]
        return MelConfig if owner is Detector else declared

    def classes(self) -> list[type[Detector]]:
        """Its class and those of any detectors inside it, whose code its scores follow from."""
        return [type(detector) for detector in self._detectors()]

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
        """Detectors with equal keys share their rows: the front end, its settings, its output."""
        settings = asdict(self.settings).items()
        relevant = [pair for pair in settings if pair[0] not in TrainingConfig.__dataclass_fields__]
        return type(self).front_end, repr(relevant), self.probe_features()

    def probe_features(self) -> str:
        """A digest of the front end's rows of a fixed sound, which may depend on the seed."""
        with seeded(self.settings.seed, self.device):
            return hashlib.sha256(self._front_end_on_host(self.probe_audio()).tobytes()).hexdigest()

    def fit(self, clips: Clips, checkpoints: Checkpoints | None = None) -> None:
        """Learn from healthy clips."""
        self._check_form(clips)
        self.trained_on, self.trained_conditions = clips.fingerprints, sorted(set(clips.conditions))
        self.history = []
        self.provenance |= {"data_sha256": clips.digest_with_conditions}
        if checkpoints:
            identity = asdict(self.settings) | {"clips": clips.digest_with_conditions}
            checkpoints = replace(checkpoints, identity=checkpoints.identity | identity)
        with (
            seeded(self.settings.seed, self.device),
            plain_torch(self.device, grad=True),
            collect_runs() as runs,
        ):
            self.build_networks()
            self.to(self.device).train().learn(clips, checkpoints)
        self.history = self.history or [loss for run in runs for loss in run.losses]
        self.provenance |= {
            "eval_auc_by_epoch": {str(n): auc for run in runs for n, auc in run.eval_aucs.items()},
            "chosen_by_eval": any(run.read_eval_auc for run in runs)
            or any(member.provenance.get("chosen_by_eval") for member in self._detectors()[1:]),
        }
        self.eval()

    def score(self, clips: Clips) -> Scores:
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
        with eval_mode(self):
            return self.score_windows(self.front_end(audio), conditions)

    def rows_of(self, clips: Clips) -> Tensor:
        """All rows of `front_end`: on the device, or on the host if they would crowd it."""
        return self.map_windows(lambda rows, _: rows, clips, "Features")

    def map_windows(
        self, function: Callable[[Tensor, Sequence[Condition]], Tensor], clips: Clips, label: str
    ) -> Tensor:
        """Apply a function to all rows of `front_end`, in batches and in eval mode."""

        def apply(rows: Tensor, conditions: Sequence[Condition]) -> Tensor:
            return function(
                self.front_end(rows) if clips.front_end_key is None else rows, conditions
            )

        with eval_mode(self):
            return stack_rows(clips, self.device, apply, label)

    def probe_audio(self) -> Samples:
        """Two fixed windows of a rotor in noise. Stored models depend on them never changing."""
        turns = np.outer([131, 163], np.arange(self.settings.window) / self.settings.sr)
        rotor = sum(np.sin(2 * np.pi * order * turns) / order for order in range(1, 13))
        return np.asarray(0.03 * (rotor + np.random.RandomState(0).randn(*turns.shape)), "f4")

    def probe_response(self, audio: Tensor) -> Tensor:
        """What it computes on the way to a score, where that shows a change of code better."""
        return Detector.forward(self, audio)

    def _detectors(self) -> list[Detector]:
        return [module for module in self.modules() if isinstance(module, Detector)]

    def _front_end_on_host(self, audio: Samples) -> Samples:
        with plain_torch(self.device), eval_mode(self):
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
    kind = detector_class(settings.detector)
    return construct(kind, settings.pick(kind.config_class(), detector=stored_name(kind)), device)


def construct(kind: type[Detector], config: DetectorConfig, device: torch.device) -> Detector:
    with seeded(config.seed, device), plain_torch(device):
        return kind(config, device).to(device).eval()
