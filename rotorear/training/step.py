"""One optimisation step. It never reads a value back from the device, so it can be captured."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

Loss = Callable[..., Tensor]


class AdamStep:
    """Loss, gradients and update, with all of its state on the network's device.

    It calls Adam's functional form, because building a `torch.optim` optimiser imports the
    compiler, which takes seconds.
    """

    def __init__(self, network: nn.Module, rates: Tensor) -> None:
        """`rates` holds each step's learning rate."""
        self.network = network
        self.parameters: list[Tensor] = [p for p in network.parameters() if p.requires_grad]
        self.device = self.parameters[0].device
        self.rates = rates.to(self.device)
        self.taken = torch.zeros(1, dtype=torch.int64, device=self.device)
        self.loss_sum = torch.zeros((), device=self.device)
        self.means = [torch.zeros_like(p) for p in self.parameters]
        self.squares = [torch.zeros_like(p) for p in self.parameters]
        self.counts = [torch.zeros((), device=self.device) for _ in self.parameters]
        for parameter, like in zip(self.parameters, self.means, strict=True):
            if parameter.stride() != like.stride():  # a slice, with gaps
                parameter.data = _laid_out(parameter.data, like)

    def state(self) -> list[Tensor]:
        return [self.taken, *self.means, *self.squares, *self.counts]

    def __call__(self, loss: Loss, *batch: Tensor) -> None:
        value = loss(*(part.to(self.device) for part in batch))
        gradients = torch.autograd.grad(value, self.parameters, allow_unused=True)
        used = {i: _laid_out(g, self.means[i]) for i, g in enumerate(gradients) if g is not None}
        with torch.no_grad():
            adam(
                [self.parameters[i] for i in used],
                list(used.values()),
                [self.means[i] for i in used],
                [self.squares[i] for i in used],
                [],
                [self.counts[i] for i in used],
                lr=self.rates.index_select(0, self.taken).squeeze(0),
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
                fused=True,
            )
            self.taken += 1
            self.loss_sum += value * len(batch[0])


def _laid_out(tensor: Tensor, like: Tensor) -> Tensor:
    """Fused Adam pairs values by their place in memory, whatever their strides say."""
    return tensor if tensor.stride() == like.stride() else torch.empty_like(like).copy_(tensor)
