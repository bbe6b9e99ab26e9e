"""Epochs, shuffling, checkpoints and the stop on a diverged loss."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import RandomSampler

from rotorear.errors import RotorearError
from rotorear.runtime.device import trains_in_bf16
from rotorear.runtime.progress import progress
from rotorear.runtime.randomness import random_state, set_random_state
from rotorear.training.checkpoint import Checkpoints
from rotorear.training.paths import CheckedStep, available_paths
from rotorear.training.step import AdamStep, Loss

log = logging.getLogger(__name__)

_SECONDS_WORTH_SAVING = 10
_WORK_PER_CHECKPOINT = 50  # train this many times as long as a checkpoint takes to write


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """config.yaml holds these fields' defaults, and says what they mean."""

    epochs: int
    batch_size: int
    lr: float
    seed: int
    precision: str
    compile: bool
    eager: bool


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
    rows = draws or len(data[0])
    size = min(settings.batch_size, rows)
    steps_per_epoch = math.ceil(rows / size)
    steps = settings.epochs * steps_per_epoch
    device = next(network.parameters()).device
    step = AdamStep(network, settings.lr * schedule(torch.arange(steps) / steps))
    paths = [] if settings.eager else available_paths(device, compile=settings.compile)
    run = CheckedStep(step, loss, paths, bf16=trains_in_bf16(settings.precision, device))
    history = _restore(checkpoints, network, step) if checkpoints else []
    save_at = time.monotonic() + _SECONDS_WORTH_SAVING
    network.train()
    with progress("Training", steps - len(history) * steps_per_epoch, "step") as bar:
        for epoch in range(len(history) + 1, settings.epochs + 1):
            step.loss_sum.zero_()
            order = torch.randint(len(data[0]), (rows,)) if draws else _shuffle(rows)
            for rows_of in zip(*(order.to(part.device).split(size) for part in data), strict=True):
                run(*fetch(*(part[index] for part, index in zip(data, rows_of, strict=True))))
                bar.update()
            history.append(step.loss_sum.item() / rows)  # the one wait for the GPU in an epoch
            bar.set_postfix_str(f"epoch {epoch}/{settings.epochs}, loss {history[-1]:.4g}", False)
            if checkpoints:
                checkpoints.log_loss(checkpoints.name, history[-1], epoch)
            saving = epoch == settings.epochs or time.monotonic() >= save_at
            if not math.isfinite(history[-1]) or (saving and not _is_finite(network)):
                raise RotorearError(
                    f"Training diverged in epoch {epoch}: the loss or the weights turned NaN or "
                    "infinite. The last good model and checkpoint stay. Try a lower --lr."
                )
            if checkpoints and saving:
                started = time.monotonic()
                checkpoints.save(_snapshot(network, step, history))
                took = time.monotonic() - started
                save_at = started + max(_SECONDS_WORTH_SAVING, _WORK_PER_CHECKPOINT * took)
    network.eval()
    return history


def _shuffle(rows: int) -> Tensor:
    """The order that a shuffling DataLoader would draw from the global generator."""
    torch.empty((), dtype=torch.int64).random_()  # a DataLoader first draws its workers' seed
    return torch.tensor(list(RandomSampler(range(rows))))


def _is_finite(network: nn.Module) -> bool:
    return bool(torch.stack([p.isfinite().all() for p in network.parameters()]).all())


def _snapshot(network: nn.Module, step: AdamStep, history: list[float]) -> dict[str, Any]:
    return {
        "network": network.state_dict(),
        "optimiser": step.state(),
        "rates": step.rates[: int(step.taken)].clone(),
        "history": history,
        **random_state(step.device),
    }


def _restore(checkpoints: Checkpoints, network: nn.Module, step: AdamStep) -> list[float]:
    state = checkpoints.load()
    if state is None:
        return []
    history: list[float] = state["history"]
    # A run may be extended, as long as the steps taken are the ones that the longer run would take.
    if not torch.equal(state["rates"], step.rates[: len(state["rates"])].cpu()):
        raise checkpoints.mismatch(f"other epochs ({len(history)} of them are done)")
    try:
        network.load_state_dict(state["network"])
    except RuntimeError as error:
        raise checkpoints.mismatch("another network") from error
    for tensor, saved in zip(step.state(), state["optimiser"], strict=True):
        tensor.copy_(saved)
    set_random_state(state, step.device)
    log.info("Resuming after epoch %d.", len(history))
    return history
