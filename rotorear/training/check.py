"""Trying a way of taking a step beside plain PyTorch's, without leaving a trace."""

import contextlib
import pickle
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rotorear.runtime.randomness import random_state, set_random_state
from rotorear.training.capture import Run
from rotorear.training.step import AdamStep

_TOLERANCE = 0.01  # of each gradient's norm; a wrong index or factor is off by about 1
_BF16_ALLOWANCE = 5  # times what bf16 itself changes
_NUDGE = 0.2

# How to read and to set the state of each kind of generator that a network may own.
_GENERATORS: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], object]]] = {
    random.Random: (random.Random.getstate, random.Random.setstate),
    np.random.RandomState: (np.random.RandomState.get_state, np.random.RandomState.set_state),
    np.random.Generator: (
        lambda own: own.bit_generator.state,
        lambda own, state: setattr(own.bit_generator, "state", state),
    ),
    torch.Generator: (
        lambda own: own.get_state().numpy(),
        lambda own, state: own.set_state(torch.from_numpy(state)),
    ),
}


class Snapshot:
    """All that a step may change: tensors, generators, and the plain attributes of modules."""

    def __init__(self, step: AdamStep) -> None:
        self.device, network = step.device, step.network
        tensors = [*step.parameters, *network.buffers(), *step.state(), step.loss_sum]
        self.tensors = [(tensor.detach(), tensor.detach().clone()) for tensor in tensors]
        self.random = random_state(self.device)
        layers = list(network.modules())
        self.spaces = [(own, dict(own)) for x in layers for own in (vars(x), x._buffers)]
        # The user's files may keep a generator at their top level.
        files = [sys.modules.get(name) for name in {type(layer).__module__ for layer in layers}]
        self.generators = [
            (value, _GENERATORS[type(value)][0](value))
            for holder in filter(None, (*layers, *files))
            for value in list(vars(holder).values())
            if type(value) in _GENERATORS
        ]

    def restore(self) -> None:
        for tensor, before in self.tensors:
            tensor.copy_(before)
        set_random_state(self.random, self.device)
        for space, before_step in self.spaces:
            space.update(before_step)
        for generator, state in self.generators:
            _GENERATORS[type(generator)][1](generator, state)

    def host_changed(self) -> bool:
        """Whether Python has drawn, counted or rebound a tensor since, which a graph freezes."""
        now, keys = random_state(self.device), ("python_random", "numpy_random")
        return (
            (self.device.type != "cpu" and not now["random"].equal(self.random["random"]))
            or any(now[key] != self.random[key] for key in keys)
            or any(
                pickle.dumps(_GENERATORS[type(own)][0](own)) != pickle.dumps(state)
                for own, state in self.generators
            )
            or any(
                isinstance(value, int | float | Tensor) and value is not space.get(name)
                for space, before in self.spaces
                for name, value in before.items()
            )
        )


class Trial:
    """What plain PyTorch makes of a batch, and how far other ways are from that."""

    def __init__(self, step: AdamStep, batch: Sequence[Tensor], plain: Run, exact: Run) -> None:
        """`exact` is `plain` in fp32: their distance shows what rounding alone does."""
        self.step, self.batch = step, [part.to(step.device) for part in batch]
        with torch.no_grad():
            # First weights of 1 and biases of 0 would hide a kernel that reads the wrong ones.
            for weight in step.parameters:
                wave = torch.arange(weight.numel(), device=step.device).mul(2.4).sin()
                size = weight.square().mean().sqrt().clamp(min=0.05)
                weight += _NUDGE * size * wave.view(weight.shape)
            for tensor in (step.loss_sum, *step.means):  # a step leaves loss and gradients in these
                tensor.zero_()
        self.start = Snapshot(step)
        plain(*self.batch)
        self.uses_host = self.start.host_changed()
        self.expected = self._outcome()
        self.allowed = torch.tensor(_TOLERANCE)
        if exact is not plain:
            rounding = self._distances(exact).nan_to_num(0)
            self.allowed = _TOLERANCE + _BF16_ALLOWANCE * rounding.clamp(min=rounding.median())

    def judge(self, run: Run) -> tuple[float, bool]:
        """The largest relative distance of the loss or a gradient, and whether all are near."""
        distances = self._distances(run)
        return float(distances.max()), bool((distances <= self.allowed).all())

    def _distances(self, run: Run) -> Tensor:
        self.start.restore()
        run(*self.batch)
        pairs = zip(self._outcome(), self.expected, strict=True)
        gaps, sizes = torch.stack(
            [torch.stack([(a - b).norm(), b.norm()]) for a, b in pairs]
        ).T.cpu()
        # A gradient that is zero but for rounding, as of a bias before a norm, is held to the rest.
        gradients = sizes[: len(self.step.means)]
        gradients.clamp_(min=1e-3 * gradients.norm() / len(gradients) ** 0.5)
        distances: Tensor = gaps / (sizes + 1e-12)
        return distances

    def _outcome(self) -> list[Tensor]:
        step = self.step
        moves = [(now - before).norm() for now, before in self.start.tensors[: len(step.means)]]
        others = step.loss_sum, step.taken, torch.stack(moves).norm(), *step.network.buffers()
        outcome = [tensor.float().clone() for tensor in (*step.means, *others)]
        self.start.restore()
        return outcome


@contextlib.contextmanager
def trial(step: AdamStep, batch: Sequence[Tensor], plain: Run, exact: Run) -> Iterator[Trial]:
    before = Snapshot(step)
    try:
        yield Trial(step, batch, plain, exact)
    finally:
        before.restore()
