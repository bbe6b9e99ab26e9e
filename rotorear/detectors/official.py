"""The official checkpoint: a bare state dict, which only the official network can read."""

from pathlib import Path
from typing import Any

import torch

from rotorear.config import FEATURE_KEYS
from rotorear.dataset import LogMel
from rotorear.detectors.base import Detector
from rotorear.detectors.config import OFFICIAL_SIZES
from rotorear.detectors.wavenet import keywords_for
from rotorear.errors import RotorearError
from rotorear.model import WaveNet
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.storage.files import digest
from rotorear.storage.modelfile import write_keeping_earlier

_LAYOUT_SHA256 = "4271fa63be66214f996e5247c51f47e5b6df231b9b288bffb3f3837ff1c0b617"
# What the official code gives with `_wave`s as its weights and input: the start of the network's
# last frame, its mean squared error, and four bands of the last log-mel frame.
_RESPONSE = [0.7042, 0.4605, -0.1972, -0.309, 0.1385, 0.1915, 0.0547, -0.0604, 0.4655]
_RESPONSE += [31.8675, 13.094, 14.5627, 23.9181]
_FEATURES: dict[str, Any] = dict(zip(FEATURE_KEYS, (16000, 1024, 1024, 512, 128, 2.0), strict=True))


def require_official_network(detector: Detector, advice: str) -> None:
    """Refuse a model.py or dataset.py that computes something else with the same weights."""
    try:
        same = torch.allclose(_response(detector), torch.tensor(_RESPONSE), rtol=1e-4, atol=1e-3)
    except TypeError, RuntimeError:  # it takes other inputs, or gives another shape
        same = False
    if not same:
        raise RotorearError(
            f"model.py or dataset.py no longer computes what the official code does. {advice}"
        )


def _response(detector: Detector) -> torch.Tensor:
    device, settings, first = torch.device("cpu"), detector.settings, torch.zeros(1).long()
    with seeded(0, device), plain_torch(device):
        network = WaveNet(**keywords_for(WaveNet, settings) | {"n_mels": 128, "frames": 20}).eval()
        for number, weight in enumerate(network.parameters()):
            is_gain = (weight == 1).all()  # a norm's, which stays near 1
            weight.copy_(is_gain + 0.05 * _wave(weight, number))
        frames = _wave(torch.empty(1, 20, 128), -1)
        features = LogMel(**keywords_for(LogMel, settings) | _FEATURES).eval()
        log_mel = features(_wave(torch.empty(1, 4096), 0))
        error = network.errors(frames, first, first)
        return torch.cat([network(frames)[0, -1, :8], error, log_mel[0, -1, ::32]])


def export_official(detector: Detector, destination: Path) -> str:
    """Write a WaveNet as the official bare state dict; return the flags that it needs there."""
    settings = detector.settings
    if settings.detector != "wavenet":
        raise RotorearError(
            f"The official code loads only wavenet, not {settings.detector}. Any detector can be "
            "exported to a name that ends in .onnx."
        )
    state: dict[str, Any] = detector.state()
    layout = [(key, tuple(tensor.shape)) for key, tensor in state.items()]
    if settings.sr != 16000 or digest(layout) != _LAYOUT_SHA256:
        fixed = OFFICIAL_SIZES | {"sr": 16000, "n_mels": 128, "hop_length": 512}
        raise RotorearError(f"The official network is fixed at {fixed}, and in its layers' names.")
    require_official_network(detector, "The official code would give other scores.")
    write_keeping_earlier(destination, state)
    return " ".join(f"--{key.replace('_', '-')} {getattr(settings, key)}" for key in FEATURE_KEYS)


def _wave(like: torch.Tensor, phase: int) -> torch.Tensor:
    """Values that are irregular, and the same on every machine."""
    steps = torch.arange(997)
    period = (steps + phase) * steps % 997 / 498 - 1
    return period.repeat(like.numel() // 997 + 1)[: like.numel()].view(like.shape)
