"""PyTorch's global switches, as rotorear needs them, for as long as it needs them."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

_backends: Any = torch.backends
# cuDNN takes TF32 by default and a host may allow it elsewhere; it is 1e-3 away from true fp32.
# The older switches come first, since they overwrite the newer ones.
_SWITCHES = (
    (_backends.cuda.matmul, "allow_tf32", False),
    (_backends.cudnn, "allow_tf32", False),
    (_backends.cuda.matmul, "fp32_precision", "ieee"),
    (_backends.cudnn.conv, "fp32_precision", "ieee"),
    (_backends.cudnn.rnn, "fp32_precision", "ieee"),
    (_backends.cudnn, "deterministic", True),
    (_backends.cudnn, "benchmark", False),
)


class _Switches:
    """They hold for the whole process, so the first thread in sets them and the last resets."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users > 1:
                return
            self._undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
            for owner, name, _ in reversed(_SWITCHES):
                with contextlib.suppress(RuntimeError):  # an older one, after a newer one was set
                    self._undo.callback(
                        functools.partial(setattr, owner, name), getattr(owner, name)
                    )
            for owner, name, value in _SWITCHES:
                setattr(owner, name, value)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_switches = _Switches()


@contextlib.contextmanager
def plain_torch(device: torch.device, *, grad: bool = False) -> Iterator[None]:
    """True fp32 that repeats from a seed, on this device, whatever the calling program has set."""
    with (
        _switches,
        torch.inference_mode(False),
        torch.set_grad_enabled(grad),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        torch.cuda.device(device.index if device.type == "cuda" else -1),
    ):
        yield


@contextlib.contextmanager
def eval_mode(module: nn.Module) -> Iterator[None]:
    """Put a module in eval mode, and afterwards each of its layers back in the mode that it had."""
    training = [layer for layer in module.modules() if layer.training]
    module.eval()
    try:
        yield
    finally:
        for layer in training:
            layer.training = True
