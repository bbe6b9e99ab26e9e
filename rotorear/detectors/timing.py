"""Training the baseline's network for a few seconds, for `rotorear doctor`."""

import time
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch.nn.utils import parameters_to_vector

from rotorear.config import Settings
from rotorear.detectors.base import new_detector
from rotorear.detectors.wavenet import WaveNetDetector
from rotorear.runtime.device import choose_device, trains_in_bf16
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.training.acceleration import Accelerated

_SECONDS = 2
_WARM_UP_STEPS = 3  # the first compiles, and the second records the CUDA graphs


def time_training(settings: Settings, *, with_compile: bool) -> Iterator[str]:
    """Lines of a table: each way's time, and how far its first gradient is from the eager one."""
    device = choose_device(settings)
    bf16, size = trains_in_bf16(settings.precision, device), settings.batch_size
    detector = new_detector(replace(settings, detector="wavenet", params={}), device)
    assert isinstance(detector, WaveNetDetector)
    yield f"\nThe WaveNet in {'bf16' if bf16 else 'fp32'}, in batches of {size}:"
    yield f"{'path':15} {'to start':>9} {'a step':>11} {'from eager':>11}"
    eager_gradient = None
    for name in ["eager", "--compile"] if with_compile else ["eager"]:
        with seeded(settings.seed, device), plain_torch(device, grad=True):
            timing = _time_steps(detector, bf16=bf16, compile=name != "eager")
        if timing is None:
            yield f"{name:15} is not available, so training would go on without it"
            continue
        to_start, a_step, gradient = timing
        eager_gradient = gradient if eager_gradient is None else eager_gradient
        distance = (gradient - eager_gradient).norm() / eager_gradient.norm()
        yield f"{name:15} {to_start:7.1f} s {1000 * a_step:8.2f} ms {distance:11.1e}"
    yield f"Training will work, on the {'GPU' if device.type == 'cuda' else 'CPU'}."


def _time_steps(
    detector: WaveNetDetector, *, bf16: bool, compile: bool
) -> tuple[float, float, torch.Tensor] | None:
    device, config = detector.device, detector.settings
    detector.build_networks()
    weights = list(detector.network.to(device).parameters())
    log_mel = detector.front_end(
        0.05 * torch.randn(config.batch_size, config.window, device=device)
    )
    first = torch.zeros(config.batch_size, dtype=torch.int64, device=device)  # drone and direction
    errors = Accelerated(detector.network.errors, device, weights, bf16=bf16, compile=compile)
    optimiser = torch.optim.Adam(weights, fused=True)

    def seconds_for(steps: int) -> float:
        started = time.perf_counter()
        for _ in range(steps):
            optimiser.zero_grad()
            (loss := errors(log_mel, first, first).mean()).backward()
            optimiser.step()
        if not loss.isfinite():  # which also waits for the GPU
            raise FloatingPointError("the loss is not finite")
        return time.perf_counter() - started

    to_start = seconds_for(1)
    gradient = parameters_to_vector(w.grad.contiguous() for w in weights if w.grad is not None)
    to_start += seconds_for(_WARM_UP_STEPS - 1)
    steps = max(2, round(_SECONDS / seconds_for(1)))
    a_step = seconds_for(steps) / steps
    return None if compile and not errors.compiled else (to_start, a_step, gradient)
