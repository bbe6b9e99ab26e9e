"""One optimisation step. It never reads a value back from the device, so it can be captured."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

log = logging.getLogger(__name__)

Loss = Callable[..., Tensor]


class AdamStep:
    """Loss, gradients and update, with all of its state on the network's device.

    It calls Adam's functional form, because building a `torch.optim` optimiser imports the
    compiler, which takes seconds.
    """

    def __init__(
        self,
        network: nn.Module,
        loss: Loss,
        rates: Tensor,
        *,
        bf16: bool,
        compiled_size: int | None,
    ) -> None:
        """`rates` holds each step's learning rate. Batches of `compiled_size` run compiled."""
        self.parameters: list[Tensor] = [p for p in network.parameters() if p.requires_grad]
        self.device = self.parameters[0].device
        self.loss = loss
        self.bf16 = bf16
        self.compiled_size = compiled_size
        self.compiled = torch.compile(loss, dynamic=False) if compiled_size else loss
        self.rates = rates.to(self.device)
        self.taken = torch.zeros(1, dtype=torch.int64, device=self.device)
        self.loss_sum = torch.zeros((), device=self.device)
        self.means = [torch.zeros_like(p) for p in self.parameters]
        self.squares = [torch.zeros_like(p) for p in self.parameters]
        self.counts = [torch.zeros((), device=self.device) for _ in self.parameters]

    def state(self) -> list[Tensor]:
        return [self.taken, *self.means, *self.squares, *self.counts]

    def __call__(self, *batch: Tensor) -> None:
        value, gradients = self._differentiate([part.to(self.device) for part in batch])
        used = {i: grad.contiguous() for i, grad in enumerate(gradients) if grad is not None}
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

    def _differentiate(self, batch: list[Tensor]) -> tuple[Tensor, tuple[Tensor | None, ...]]:
        # An epoch's last, short batch is not worth a second compilation.
        if len(batch[0]) == self.compiled_size:
            try:
                return self._gradients(self.compiled, batch)
            except torch._dynamo.exc.TorchDynamoException as error:  # no C compiler, for one
                reason = str(error).strip().splitlines()[0]
                log.warning("torch.compile failed (%s): training without it.", reason)
                self.compiled_size = None
        return self._gradients(self.loss, batch)

    def _gradients(
        self, loss: Loss, batch: list[Tensor]
    ) -> tuple[Tensor, tuple[Tensor | None, ...]]:
        with torch.autocast(self.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
            value = loss(*batch)
        return value.detach(), torch.autograd.grad(value, self.parameters, allow_unused=True)
