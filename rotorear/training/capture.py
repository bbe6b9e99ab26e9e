"""Replaying a training step as a CUDA graph: one launch instead of hundreds."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

Run = Callable[..., None]  # takes one step on a batch

# Libraries set themselves up in their first calls, which cannot be captured.
_WARM_UP_STEPS = 3


def capture(step: Run, batch: Sequence[Tensor], rewind: Callable[[], None]) -> Run:
    """`step` as a graph, for batches of this shape. `rewind` undoes a step."""
    inputs = [part.clone() for part in batch]
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    try:
        with torch.cuda.stream(stream):  # a failed capture would leave its stream the current one
            for number in range(_WARM_UP_STEPS):
                # Waiting for the GPU wrecks a capture, so that has to show beforehand.
                with _forbid_waits() if number else contextlib.nullcontext():
                    step(*inputs)
                rewind()
            with _spare_generator(inputs[0].device), torch.cuda.graph(graph, stream=stream):
                step(*inputs)  # recorded, not run
    finally:
        torch.cuda.synchronize()
    for slot in inputs:  # so that a replay which misses its batch cannot pass the check
        slot.zero_()

    def replay(*batch: Tensor) -> None:
        for slot, part in zip(inputs, batch, strict=True):
            slot.copy_(part, non_blocking=True)
        graph.replay()

    return replay


@contextlib.contextmanager
def _forbid_waits() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that it may miss some
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextlib.contextmanager
def _spare_generator(device: torch.device) -> Iterator[None]:
    """After a failed capture, the GPU's generator refuses to draw until its state is replaced."""
    generator = torch.cuda.default_generators[device.index]
    spare = generator.clone_state()
    try:
        yield
    except Exception:
        generator.graphsafe_set_state(spare)
        raise
