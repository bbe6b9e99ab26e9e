"""The official checkpoint: a bare state dict, which only the official network can read."""

import hashlib
import inspect
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from rotorear.config import FEATURE_KEYS
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError
from rotorear.model import WaveNet
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.storage.modelfile import write_keeping_earlier

SIZES = {"blocks": 3, "widen": 4, "kernel": 3}
_LAYOUT_SHA256 = "4271fa63be66214f996e5247c51f47e5b6df231b9b288bffb3f3837ff1c0b617"
# What the official network gives with `_wave`s as its weights and input.
_RESPONSE = [0.7042, 0.4605, -0.1972, -0.309, 0.1385, 0.1915, 0.0547, -0.0604]


def require_official_network(detector: Detector, advice: str) -> None:
    """Refuse a model.py that computes something else with the same weights."""
    device, config = torch.device("cpu"), asdict(detector.settings)
    keywords = {key: config[key] for key in inspect.signature(WaveNet).parameters.keys() & config}
    with seeded(0, device), plain_torch(device):
        network = WaveNet(**keywords | {"n_mels": 128, "frames": 20}).eval()
        for number, weight in enumerate(network.parameters()):
            weight.copy_(
                (weight == 1).all() + 0.05 * _wave(weight, number)
            )  # norms' gains stay near 1
        response = network(_wave(torch.empty(1, 20, 128), -1))[0, -1, :8]
    if not torch.allclose(response, torch.tensor(_RESPONSE), rtol=0, atol=1e-3):
        raise RotorearError(f"model.py no longer computes what the official network does. {advice}")


def export_official(detector: Detector, destination: Path) -> str:
    """Write a WaveNet as the official bare state dict; return the flags that it needs there."""
    settings = detector.settings
    if settings.detector != "wavenet":
        raise RotorearError(
            f"The official code loads only wavenet, not {settings.detector}. Any detector can be "
            "exported to a name that ends in .onnx."
        )
    state: dict[str, Any] = detector.state()
    layout = repr([(key, tuple(tensor.shape)) for key, tensor in state.items()])
    if settings.sr != 16000 or hashlib.sha256(layout.encode()).hexdigest() != _LAYOUT_SHA256:
        fixed = SIZES | {"sr": 16000, "n_mels": 128, "hop_length": 512}
        raise RotorearError(f"The official network is fixed at {fixed}, and in its layers' names.")
    require_official_network(detector, "The official code would give other scores.")
    write_keeping_earlier(destination, state)
    return " ".join(f"--{key.replace('_', '-')} {getattr(settings, key)}" for key in FEATURE_KEYS)


def _wave(like: torch.Tensor, phase: int) -> torch.Tensor:
    """Values that are irregular, and the same on every machine."""
    steps = torch.arange(997)
    period = (steps + phase) * steps % 997 / 498 - 1
    return period.repeat(like.numel() // 997 + 1)[: like.numel()].view(like.shape)
