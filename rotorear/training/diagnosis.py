"""Training the real network for a few seconds on each path, for `rotorear doctor`."""

import time
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rotorear.training.paths import COMPILER, GRAPH, KERNELS, CheckedStep, available_paths
from rotorear.training.step import AdamStep, Loss

_SECONDS = 2
_MOST_STEPS = 10_000


@dataclass(frozen=True)
class Timing:
    seconds_to_start: float
    seconds_a_step: float
    distance: float  # from plain PyTorch


def path_choices(device: torch.device, *, compile: bool) -> dict[str, list[str]]:
    """Each combination that can run on this device, by name."""
    default = available_paths(device, compile=False)
    choices = {
        "eager": [],
        "graph": [GRAPH],
        "kernels": [KERNELS],
        "graph + kernels": [KERNELS, GRAPH],
    }
    possible = {name: paths for name, paths in choices.items() if set(paths) <= set(default)}
    return possible | ({"--compile": [COMPILER, *possible.get("graph", [])]} if compile else {})


def time_steps(
    network: nn.Module, loss: Loss, batch: Tensor, paths: list[str], *, bf16: bool
) -> Timing | None:
    """None if one of the paths fails its check, which is logged."""
    step = AdamStep(network.train(), torch.full((_MOST_STEPS,), 1e-3))
    run = CheckedStep(step, loss, paths, bf16=bf16)

    def seconds_for(steps: int) -> float:
        started = time.perf_counter()
        for _ in range(steps):
            run(batch)
        if not step.loss_sum.isfinite():  # which also waits for the GPU
            raise FloatingPointError("the loss is not finite")
        return time.perf_counter() - started

    to_start = seconds_for(2)
    if run.paths != paths:
        return None
    steps = min(max(2, round(_SECONDS / seconds_for(1))), _MOST_STEPS - 3)
    return Timing(to_start, seconds_for(steps) / steps, run.distance)
