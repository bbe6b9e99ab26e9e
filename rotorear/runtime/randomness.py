"""The random generators that a network may draw from: torch's, Python's and NumPy's."""

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import RandomSampler

_LOCK = threading.RLock()


def random_state(device: torch.device) -> dict[str, Any]:
    """Of the global generators, as tensors and plain values."""
    name, key, *rest = np.random.get_state()
    return {
        "random": torch.get_rng_state(),
        "gpu_random": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        "python_random": random.getstate(),
        "numpy_random": (name, np.asarray(key).tolist(), *rest),
    }


def set_random_state(state: dict[str, Any], device: torch.device) -> None:
    torch.set_rng_state(state["random"])
    if device.type == "cuda" and state["gpu_random"] is not None:
        torch.cuda.set_rng_state(state["gpu_random"], device)
    random.setstate(state["python_random"])
    np.random.set_state(state["numpy_random"])


def shuffled(count: int) -> torch.Tensor:
    """The indices in the order that a shuffling DataLoader would give them, for the same seed."""
    torch.empty((), dtype=torch.int64).random_()  # a DataLoader first draws its workers' seed
    return torch.tensor(list(RandomSampler(range(count))))


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, and restore their earlier state afterwards.

    PyTorch's layers can draw only from those, so threads have to take turns here.
    """
    with _LOCK:
        before = random_state(device)
        try:
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                torch.cuda.default_generators[device.index].manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            yield
        finally:
            set_random_state(before, device)
