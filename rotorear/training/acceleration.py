"""Mixed precision and torch.compile around a forward pass, safe inside any training loop."""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

log = logging.getLogger(__name__)

# On an H100 the baseline takes 17 s to compile, and each step is then about 10 ms shorter.
STEPS_WORTH_COMPILING = 2000

_compiled_design: Hashable = None


def start_compiling(design: Hashable) -> None:
    """Drop the code and CUDA graphs of the last design, unless this one can reuse them.

    Over a sweep they would fill the GPU, and after eight designs PyTorch would stop compiling.
    """
    global _compiled_design
    if _compiled_design not in (None, design):
        torch.compiler.reset()
    _compiled_design = design


class Accelerated:
    """Calls a function under autocast and, with `compile`, through torch.compile."""

    def __init__(
        self,
        function: Callable[..., Any],
        device: torch.device,
        parameters: Sequence[Tensor],
        *,
        bf16: bool,
        compile: bool,
    ) -> None:
        self._function, self._device, self._parameters = function, device, parameters
        self._bf16 = bf16
        self._compiled_shapes: list[torch.Size] | None = None
        mode = "reduce-overhead" if device.type == "cuda" else None  # that is, with CUDA graphs
        self.compiled = torch.compile(function, mode=mode, dynamic=False) if compile else None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16):
            if not self.compiled or not self._is_usual_step(args, kwargs):
                return self._function(*args, **kwargs)
            # A CUDA graph writes its outputs and gradients to the same memory at every step. So
            # copy whatever may outlive one: gradients that are being accumulated, and the outputs.
            for parameter in self._parameters:
                if parameter.grad is not None:
                    parameter.grad = parameter.grad.clone()
            try:
                return tree_map_only(Tensor, Tensor.clone, self.compiled(*args, **kwargs))
            except Exception as error:  # no Triton, no C compiler, a GPU that is too old, ...
                outputs = self._function(*args, **kwargs)  # an error of its own is raised here
                cause = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
                log.warning("Training goes on without torch.compile, which failed: %.200s", cause)
                self.compiled = None
                return outputs

    def _is_usual_step(self, *inputs: Any) -> bool:
        """Other shapes, such as an epoch's short last batch, are not worth compiling again."""
        if not torch.is_grad_enabled():
            return False
        shapes = [leaf.shape for leaf in tree_leaves(inputs) if isinstance(leaf, Tensor)]
        self._compiled_shapes = self._compiled_shapes or shapes
        return shapes == self._compiled_shapes
