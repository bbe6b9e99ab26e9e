"""A ready-made loop for a detector's networks. The baseline's own loop is in train.py."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from rotorear.runtime.randomness import shuffled
from rotorear.training.checkpoint import Checkpoints
from rotorear.training.run import Run, TrainingConfig

Loss = Callable[..., Tensor]


def train(
    network: nn.Module,
    loss: Loss,
    data: Sequence[Tensor],
    settings: TrainingConfig,
    *,
    checkpoints: Checkpoints | None = None,
    schedule: Callable[[Tensor], Tensor] = torch.ones_like,
    draws: int | None = None,
    fetch: Callable[..., Sequence[Tensor]] = lambda *batch: batch,
) -> list[float]:
    """Minimise `loss(*rows of data)` with Adam, and return each epoch's mean loss.

    `schedule` maps the share of training done to a factor on the learning rate. An epoch is one
    shuffled pass over the rows or, given `draws`, that many rows drawn at random. `fetch` turns
    the rows into the loss's arguments before they go to the GPU, so it may read from the host.
    """
    device = next(network.parameters()).device
    run = Run(settings, device, draws or len(data[0]), checkpoints)
    rates = (run.lr * schedule(torch.arange(run.steps) / run.steps)).view(settings.epochs, -1)
    optimiser = torch.optim.Adam(network.train().parameters(), lr=run.lr, fused=True)
    loss = run.accelerate(loss)
    for epoch in run.epochs(network, optimiser):
        order = torch.randint(len(data[0]), (draws,)) if draws else shuffled(len(data[0]))
        batches = zip(*(order.to(part.device).split(run.batch_size) for part in data), strict=True)
        for rate, indices in zip(rates[epoch - 1].tolist(), batches, strict=True):
            batch = fetch(*(part[index] for part, index in zip(data, indices, strict=True)))
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
            batch_loss = loss(*(part.to(device) for part in batch))
            batch_loss.backward()
            optimiser.step()
            run.log(batch_loss, len(indices[0]))
    network.eval()
    return run.losses
