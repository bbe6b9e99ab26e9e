"""The official baseline: a clip is as anomalous as its log-mel frames are hard to predict."""

import inspect
from collections.abc import Hashable, Sequence
from dataclasses import field, make_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rotorear.clips import Clips, Condition
from rotorear.config import FEATURE_KEYS, KEY_TYPES
from rotorear.detectors.base import Detector
from rotorear.detectors.config import DetectorConfig, MelConfig
from rotorear.errors import RotorearError
from rotorear.features import LogMel
from rotorear.model import WaveNet
from rotorear.training import Checkpoints, train

# The network's own keywords are the detector's parameters, so model.py alone says what they are.
_KEYWORDS = {
    name: keyword.default
    for name, keyword in inspect.signature(WaveNet).parameters.items()
    if isinstance(keyword.default, bool | int | float | str) and name not in {*KEY_TYPES, "frames"}
}
_FIELDS = [(name, type(default), field(default=default)) for name, default in _KEYWORDS.items()]


class _Checked(MelConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1, 64, *_KEYWORDS.keys() & {"blocks", "widen", "kernel"})


WaveNetConfig = make_dataclass(
    "WaveNetConfig", _FIELDS, bases=(_Checked,), frozen=True, kw_only=True
)


class WaveNetDetector(Detector):
    """Predicts a clip's log-mel frames from the frames before them, with a WaveNet.

    The network is trained on healthy clips to minimise the mean squared error of its prediction.
    That same error, in dB², is a clip's score.
    """

    settings: MelConfig
    network: WaveNet

    def __init__(self, settings: MelConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        if not settings.win_length <= settings.n_fft <= settings.window:
            raise RotorearError(
                f"n_fft ({settings.n_fft}) must lie between win_length ({settings.win_length}) "
                f"and a clip's {settings.window} samples."
            )
        self.log_mel = LogMel(**{key: getattr(settings, key) for key in FEATURE_KEYS})

    @classmethod
    def config_class(cls) -> type[DetectorConfig]:
        return WaveNetConfig if (own := super().config_class()) is MelConfig else own

    def front_end(self, audio: Tensor) -> Tensor:
        log_mel: Tensor = self.log_mel(audio)
        return log_mel

    @cached_property
    def front_end_key(self) -> Hashable:
        return type(self).front_end, *(getattr(self.settings, key) for key in FEATURE_KEYS)

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        features = self.rows_of(clips)
        self.history = train(
            self.network,
            lambda log_mel: self._errors(log_mel).mean(),
            [features],
            self.settings,
            checkpoints=checkpoints,
        )

    def score_windows(self, log_mel: Tensor, conditions: Sequence[Condition]) -> Tensor:
        return self._errors(log_mel)

    def state(self) -> dict[str, Any]:
        return {key: tensor.cpu() for key, tensor in self.network.state_dict().items()}

    def restore(self, state: dict[str, Any]) -> None:
        own = self.network.state_dict()
        if own.keys() != state.keys() and len(own) == len(state):  # layers were renamed
            state = dict(zip(own, state.values(), strict=True))
        self.network.load_state_dict(state)

    def source_files(self) -> list[Path]:
        return [*super().source_files(), Path(inspect.getfile(WaveNet))]

    def probe_response(self, audio: Tensor) -> Tensor:
        prediction: Tensor = self.network(self.front_end(audio))
        return prediction[:, -4:]

    def build_networks(self) -> None:
        settings = self.settings
        frames = 1 + (settings.window - settings.n_fft % 2) // settings.hop_length
        keywords: dict[str, Any] = {name: getattr(settings, name) for name in _KEYWORDS}
        self.network = network = WaveNet(settings.n_mels, frames, **keywords)
        if frames <= network.receptive_field:
            raise RotorearError(
                f"hop_length {settings.hop_length} leaves {frames} frames in a clip, and the "
                f"network needs more than {network.receptive_field}. Choose a shorter hop."
            )

    def _errors(self, log_mel: Tensor) -> Tensor:
        """Each clip's mean squared prediction error, in dB²."""
        prediction: Tensor = self.network(log_mel)
        return (prediction - log_mel[:, self.network.receptive_field :]).square().mean((1, 2))
