"""The official baseline as a detector. It joins dataset.py, model.py and train.py's loop."""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field, make_dataclass
from typing import Any, get_type_hints

import torch
from torch import Tensor

from rotorear.clips import Clips, Condition
from rotorear.config import KEY_TYPES
from rotorear.dataset import DroneClips, LogMel, number_conditions
from rotorear.detectors.base import Detector
from rotorear.detectors.config import DetectorConfig, MelConfig
from rotorear.errors import RotorearError
from rotorear.model import WaveNet
from rotorear.runtime.torchstate import eval_mode
from rotorear.train import fit
from rotorear.training import Checkpoints, Run

_EXTRA = "detector."  # marks the stored layers that a subclass has beside its network


def _parameters() -> dict[str, tuple[str, Any, Any]]:
    """The keywords of the three editable pieces that have plain defaults, as dataclass fields."""
    parameters = {}
    for function in (LogMel.__init__, WaveNet.__init__, fit):
        types = get_type_hints(function)
        for name, keyword in inspect.signature(function).parameters.items():
            plain = isinstance(keyword.default, bool | int | float | str | tuple | None)
            if plain and name not in (*KEY_TYPES, "frames"):
                kind = types.get(name, type(keyword.default))
                parameters[name] = name, kind, field(default=keyword.default)
    return parameters


def keywords_for(function: Callable[..., Any], settings: DetectorConfig) -> dict[str, Any]:
    names = inspect.signature(function).parameters
    return {name: value for name, value in vars(settings).items() if name in names}


class _CheckedConfig(MelConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1, 64, *vars(self).keys() & {"blocks", "widen", "kernel"})
        if not self.win_length <= self.n_fft <= self.window:
            raise RotorearError(
                f"n_fft ({self.n_fft}) must lie between win_length ({self.win_length}) and a "
                f"clip's {self.window} samples."
            )


WaveNetConfig = make_dataclass(
    "WaveNetConfig", _parameters().values(), bases=(_CheckedConfig,), frozen=True, kw_only=True
)


@functools.cache
def _with_wavenet_fields(declared: type) -> type:
    if issubclass(WaveNetConfig, declared):
        return WaveNetConfig
    bases = (declared,) if issubclass(declared, WaveNetConfig) else (declared, WaveNetConfig)
    return make_dataclass(declared.__name__, [], bases=bases, frozen=True, kw_only=True)


class WaveNetDetector(Detector):
    """Predicts a clip's log-mel frames from the frames before them, with a WaveNet.

    The network is trained on healthy clips to minimise the mean squared error of its prediction.
    That same error, in dB², is a clip's score.
    """

    settings: MelConfig
    network: WaveNet
    scores_while_learning = True

    def __init__(self, settings: MelConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        self.log_mel = LogMel(**keywords_for(LogMel, settings))

    @classmethod
    def config_class(cls) -> type[DetectorConfig]:
        return _with_wavenet_fields(super().config_class())  # type: ignore[arg-type]

    def front_end(self, audio: Tensor) -> Tensor:
        log_mel: Tensor = self.log_mel(audio)
        return log_mel

    @functools.cached_property
    def front_end_key(self) -> Hashable:
        if type(self).front_end is not WaveNetDetector.front_end:
            return super().front_end_key
        return repr(keywords_for(LogMel, self.settings)), self.probe_features()

    def build_networks(self) -> None:
        settings = self.settings
        _, frames, bands = self.host_front_end().apply(self.probe_audio()).shape
        self.network = WaveNet(
            **keywords_for(WaveNet, settings) | {"n_mels": bands, "frames": frames}
        )
        if frames <= self.network.receptive_field:
            raise RotorearError(
                f"hop_length {settings.hop_length} leaves {frames} frames in a clip, and the "
                f"network needs more than {self.network.receptive_field}. Choose a shorter hop."
            )

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        dataset = DroneClips(clips, self._features, self.device)
        run = Run(self.settings, self.device, len(dataset), checkpoints)
        fit(self.network, dataset, run, **keywords_for(fit, self.settings))

    def score_windows(self, log_mel: Tensor, conditions: Sequence[Condition]) -> Tensor:
        numbers = number_conditions(conditions, self.trained_conditions)
        return self.network.errors(log_mel, *(column.to(self.device) for column in numbers))

    def state(self) -> dict[str, Any]:
        """The network under its official names, and any layers of a subclass."""
        return {
            key.removeprefix("network.") if key.startswith("network.") else _EXTRA + key: tensor
            for key, tensor in super().state().items()
            if not key.startswith("log_mel.")
        }

    def restore(self, state: dict[str, Any]) -> None:
        weights = {key: tensor for key, tensor in state.items() if not key.startswith(_EXTRA)}
        names = self.network.state_dict().keys()
        if names != weights.keys() and len(names) == len(weights):  # layers were renamed
            weights = dict(zip(names, weights.values(), strict=True))
        self.network.load_state_dict(weights)
        if extras := {
            key.removeprefix(_EXTRA): state[key] for key in state if key.startswith(_EXTRA)
        }:
            super().restore(self.state_dict() | extras)

    def probe_response(self, audio: Tensor) -> Tensor:
        """The last predicted frames: a small edit moves those more than it moves the score."""
        predictions: list[Tensor] = []
        with self.network.register_forward_hook(lambda *call: predictions.append(call[-1])):
            scores = Detector.forward(self, audio)
        predicted = predictions and isinstance(predictions[0], Tensor)
        return predictions[0][:, -4:] if predicted else scores

    def _features(self, audio: Tensor) -> Tensor:
        with eval_mode(self):
            return self.front_end(audio)
