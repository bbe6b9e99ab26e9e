"""The fast ways of taking a step. Each is used only once it has matched plain PyTorch."""

import functools
import importlib.util
import logging
from collections import Counter
from collections.abc import Collection

import torch
from torch import Tensor

from rotorear.errors import RotorearError
from rotorear.ops import triton_kernels
from rotorear.training.capture import Run, capture
from rotorear.training.check import Trial, trial
from rotorear.training.step import AdamStep, Loss

log = logging.getLogger(__name__)

KERNELS, COMPILER, GRAPH = "the Triton kernels", "torch.compile", "the CUDA graph"
_CHECKED_STEPS = 2  # of each batch size


def available_paths(device: torch.device, *, compile: bool) -> list[str]:
    gpu = device.type == "cuda"
    has_kernels = gpu and importlib.util.find_spec("triton") is not None
    return ([COMPILER] if compile else [KERNELS] * has_kernels) + [GRAPH] * gpu


class CheckedStep:
    """Takes a step by those of `paths` that have passed their check."""

    def __init__(self, step: AdamStep, loss: Loss, paths: Collection[str], *, bf16: bool) -> None:
        self.step, self.paths = step, list(paths)
        self.distance = 0.0  # from plain PyTorch, of the paths in use
        self.exact = self._run(loss, bf16=False)
        self.plain = self._run(loss, bf16=True) if bf16 else self.exact
        self._direct = self.plain  # the best way short of a graph
        if KERNELS in paths:
            self._direct = self._run(loss, bf16=bf16, kernels=True)
        if COMPILER in paths:  # its own random numbers could not be compared
            compiled = functools.cache(
                lambda: torch.compile(loss, dynamic=False, options={"fallback_random": True})
            )
            self._direct = self._run(lambda *batch: compiled()(*batch), bf16=bf16)
        self._calls: Counter[int] = Counter()
        self._graphs: dict[int, Run] = {}

    def __call__(self, *batch: Tensor) -> None:
        size = len(batch[0])
        self._calls[size] += 1
        if self.paths and self._calls[size] <= _CHECKED_STEPS:
            with trial(self.step, batch, self.plain, self.exact) as reference:
                for path in [*self.paths]:
                    self._check(path, reference)
        self._graphs.get(size, self._direct_for(size))(*batch)

    def _run(self, loss: Loss, *, bf16: bool, kernels: bool = False) -> Run:
        def forward(*batch: Tensor) -> Tensor:
            autocast = torch.autocast(self.step.device.type, torch.bfloat16, bf16, False)
            with autocast, triton_kernels(kernels):
                return loss(*batch)

        return functools.partial(self.step, forward)

    def _direct_for(self, size: int) -> Run:
        # An epoch's last, short batch is not worth a second compilation.
        return self.plain if COMPILER in self.paths and size < max(self._calls) else self._direct

    def _check(self, path: str, reference: Trial) -> None:
        try:
            problem = self._problem(path, reference)
        except Exception as error:  # no C compiler, a GPU that is too old, an `.item()`, ...
            problem = f"it failed ({type(error).__name__}: {_first_line(error)})"
            if "synchronizing" in problem:
                problem = "the network waits for the GPU, as `.item()` and `if` on a tensor do"
        try:
            reference.start.restore()
        except RuntimeError as error:  # a kernel that reads out of bounds takes CUDA down with it
            raise RotorearError(
                f"Trying {path} left the GPU unusable ({_first_line(error)}). Train with --eager."
            ) from error
        if problem:
            log.warning("Training without %s: %s.", path, problem)
            self.paths.remove(path)
            self._graphs.clear()
            self._calls.clear()  # what remains is checked, and captured, again
            self._calls[len(reference.batch[0])] = 1
            self._direct = self._direct if path == GRAPH else self.plain

    def _problem(self, path: str, reference: Trial) -> str:
        run = self._direct_for(size := len(reference.batch[0]))
        if path == GRAPH:
            if reference.uses_host:
                return "the network draws random numbers, or counts, on the host"
            if size not in self._graphs:
                self._graphs[size] = capture(run, reference.batch, reference.start.restore)
            run = self._graphs[size]
        distance, near = reference.judge(run)
        if not near:
            return f"the loss or a gradient is {distance:.1%} away from plain PyTorch's"
        self.distance = max(self.distance, distance)
        return ""


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
