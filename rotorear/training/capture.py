"""Replaying a training step as a CUDA graph: one launch instead of hundreds."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

# Libraries set themselves up in their first calls, which cannot be captured.
_WARM_UP_STEPS = 3


class CapturedStep:
    """Keeps a graph for each batch size. Every call, warm-up included, is one real step."""

    def __init__(self, step: Callable[..., None], device: torch.device) -> None:
        self.step = step
        self.device = device
        self.stream = torch.cuda.Stream()
        self.calls: Counter[int] = Counter()
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def __call__(self, *batch: Tensor) -> None:
        size = len(batch[0])
        self.calls[size] += 1
        if self.calls[size] <= _WARM_UP_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.step(*batch)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if size not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            inputs = [part.to(self.device, copy=True) for part in batch]
            with torch.cuda.graph(graph, stream=self.stream):
                self.step(*inputs)  # recorded, not run
            self.graphs[size] = graph, inputs
        graph, inputs = self.graphs[size]
        for slot, part in zip(inputs, batch, strict=True):
            slot.copy_(part, non_blocking=True)
        graph.replay()
