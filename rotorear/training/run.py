"""What surrounds a training loop: speed, progress, checkpoints and the stop on a diverged loss."""

import contextlib
import contextvars
import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from rotorear.errors import RotorearError
from rotorear.runtime.device import trains_in_bf16
from rotorear.runtime.progress import progress
from rotorear.runtime.randomness import random_state, set_random_state
from rotorear.training import acceleration
from rotorear.training.checkpoint import Checkpoints

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_CHECKPOINTS = 10
_WORK_PER_CHECKPOINT = 50  # train at least this many times as long as a checkpoint takes to write
_collected: contextvars.ContextVar[list[Run]] = contextvars.ContextVar("runs")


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


class Stateful(Protocol):
    """A network, an optimiser, a scheduler, or anything else that a checkpoint should hold."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> object: ...


class Run:
    """One training run, over so many `rows` an epoch. train.py shows how a loop uses it."""

    def __init__(
        self,
        settings: TrainingConfig,
        device: torch.device,
        rows: int,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self.settings, self.device, self._checkpoints = settings, device, checkpoints
        self.lr, self.batch_size = settings.lr, min(settings.batch_size, rows)
        self.steps = settings.epochs * math.ceil(rows / self.batch_size)  # in the whole run
        self.epoch = 0  # the one in progress, from 1
        self.losses: list[float] = []  # each epoch's mean
        self.eval_aucs: dict[int, float] = {}  # by epoch, where they were measured
        self.read_eval_auc = False  # whether the loop asked for one, and so may have chosen by it
        self._parameters: list[Tensor] = []
        self._loss_sum, self._rows_logged = torch.zeros((), device=device), 0
        self._bar: Any = None
        _collected.get([]).append(self)

    def accelerate[Function: Callable[..., Any]](self, function: Function) -> Function:
        """A forward pass in bf16 and through torch.compile, where the settings and device allow."""
        settings, runs = self.settings, self._checkpoints.similar_runs if self._checkpoints else 1
        gains = (
            self.device.type == "cuda" and runs * self.steps >= acceleration.STEPS_WORTH_COMPILING
        )
        if compile := (settings.compile or gains) and not settings.eager:
            design = replace(settings, seed=0, lr=0, epochs=0)
            acceleration.start_compiling((getattr(function, "__code__", None), repr(design)))
        bf16 = trains_in_bf16(settings.precision, self.device)
        accelerated = acceleration.Accelerated(
            function, self.device, self._parameters, bf16=bf16, compile=compile
        )
        return cast(Function, accelerated)

    def epochs(self, *parts: Stateful) -> Iterator[int]:
        """Count the epochs from 1, or from a checkpoint. The parts are saved and resumed with it.

        Give it the network, the optimiser, and any scheduler.
        """
        self._adopt(parts)
        self._resume(parts)
        save_at = time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
        steps_left = self.steps - self.steps * self.epoch // self.settings.epochs
        with progress("Training", steps_left, "step") as self._bar:
            while self.epoch < self.settings.epochs:
                self.epoch += 1
                yield self.epoch
                saving = self.epoch == self.settings.epochs or time.monotonic() >= save_at
                self.end_epoch(check_weights=saving)
                if self._checkpoints and saving:
                    started = time.monotonic()
                    self._checkpoints.save(self._snapshot(parts))
                    pause = _WORK_PER_CHECKPOINT * (time.monotonic() - started)
                    save_at = started + max(_SECONDS_BETWEEN_CHECKPOINTS, pause)

    def log(self, loss: Tensor | float, rows: int = 1) -> None:
        """Count a step, and its mean loss over so many rows. It does not wait for the GPU."""
        self._loss_sum.add_(loss.detach() if isinstance(loss, Tensor) else loss, alpha=rows)
        self._rows_logged += rows
        if self._bar:
            self._bar.update()

    def log_eval_auc(self) -> None:
        """Measure the mean AUC of the eval clips, and print and record it for this epoch."""
        if not self._checkpoints or not self._checkpoints.eval_auc:
            raise RotorearError("The eval AUC is known only under train.py, `run` and `sweep`.")
        self.eval_aucs[self.epoch] = auc = self._checkpoints.eval_auc()
        self._checkpoints.log_scalar("eval_auc", auc, self.epoch)
        self._bar.clear()
        log.info("Epoch %d: eval AUC %.2f", self.epoch, auc)

    def eval_auc(self) -> float:
        """The same, for the loop to act on. metrics.json then says that eval chose the model."""
        self.log_eval_auc()
        self.read_eval_auc = True
        return self.eval_aucs[self.epoch]

    def end_epoch(self, *, check_weights: bool) -> None:
        """Record the epoch's loss, which is its one wait for the GPU, and stop if it diverged."""
        checkpoints = self._checkpoints
        if self._rows_logged:
            self.losses.append(loss := self._loss_sum.item() / self._rows_logged)
            self._loss_sum, self._rows_logged = torch.zeros_like(self._loss_sum), 0
            state = f"epoch {self.epoch}/{self.settings.epochs}, loss {loss:.4g}"
            self._bar.set_postfix_str(state, refresh=False)
            if checkpoints:
                checkpoints.log_scalar(f"loss/{checkpoints.name or 'train'}", loss, self.epoch)
        weights = self._parameters if check_weights else []
        if not all(map(math.isfinite, self.losses[-1:])) or not all(
            weight.isfinite().all() for weight in weights
        ):
            raise RotorearError(
                f"Training diverged in epoch {self.epoch}: the loss or the weights turned NaN or "
                "infinite. The last good model and checkpoint stay. Try a lower --lr."
            )
        due = checkpoints and checkpoints.eval_every and self.epoch % checkpoints.eval_every == 0
        if due and self.epoch not in self.eval_aucs:
            self.log_eval_auc()

    def _adopt(self, parts: tuple[Stateful, ...]) -> None:
        groups = _parameter_groups(parts)
        has_scheduler = any(isinstance(part, LRScheduler) for part in parts)
        if not groups or (not has_scheduler and any("initial_lr" in group for group in groups)):
            raise RotorearError(
                "So that --resume can restore them, give run.epochs the network, the optimiser "
                "and its scheduler: run.epochs(network, optimiser, scheduler)."
            )
        self._first_rates = [float(group["lr"]) for group in groups]
        self._parameters += [parameter for group in groups for parameter in group["params"]]
        for parameter in self._parameters:
            # A fused optimiser pairs values by their place in memory, so it cannot take a slice.
            if parameter.stride() != torch.empty_like(parameter).stride():
                parameter.data = parameter.data.clone()

    def _snapshot(self, parts: tuple[Stateful, ...]) -> dict[str, Any]:
        rates = [float(group["lr"]) for group in _parameter_groups(parts)]
        scheduled = rates != self._first_rates or any(isinstance(p, LRScheduler) for p in parts)
        return {
            "parts": [part.state_dict() for part in parts],
            "progress": (self.epoch, self.losses, self.eval_aucs, self.read_eval_auc),
            "scheduled_epochs": self.settings.epochs if scheduled else None,
            **random_state(self.device),
        }

    def _resume(self, parts: tuple[Stateful, ...]) -> None:
        if not self._checkpoints or not (state := self._checkpoints.load()):
            return
        self.epoch, self.losses, self.eval_aucs, self.read_eval_auc = state["progress"]
        # A run can be extended only at a constant rate: a schedule may depend on the run's length.
        epochs = self.settings.epochs
        if self.epoch > epochs or state["scheduled_epochs"] not in (None, epochs):
            raise self._checkpoints.mismatch(f"other epochs ({self.epoch} of them are done)")
        try:
            for part, saved in zip(parts, state["parts"], strict=True):
                part.load_state_dict(saved)
        except (RuntimeError, ValueError) as error:
            raise self._checkpoints.mismatch("another network") from error
        set_random_state(state, self.device)
        log.info("Resuming after epoch %d.", self.epoch)


def _parameter_groups(parts: tuple[Stateful, ...]) -> list[dict[str, Any]]:
    return [group for part in parts if isinstance(part, Optimizer) for group in part.param_groups]


@contextlib.contextmanager
def collect_runs() -> Iterator[list[Run]]:
    """List the runs that are made inside, so that a detector has their curves unasked."""
    token = _collected.set(runs := list[Run]())
    try:
        yield runs
    finally:
        _collected.reset(token)
    for run in runs:
        run.end_epoch(check_weights=True)  # a loop that stops early leaves its last one open
