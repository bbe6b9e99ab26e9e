"""A set of clips as one tensor."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rotorear.clips.rows import Clips, Condition
from rotorear.runtime.device import allocate, batch_size
from rotorear.runtime.progress import progress
from rotorear.runtime.torchstate import plain_torch


def stack_rows(
    clips: Clips,
    device: torch.device,
    function: Callable[[Tensor, Sequence[Condition]], Tensor] = lambda rows, _: rows,
    label: str = "Features",
) -> Tensor:
    """What a function gives for all the rows, which it gets in batches on the device.

    The result is on the device too, or on the host if it would crowd the GPU.
    """
    conditions = clips.conditions
    results, done = torch.empty(0), 0
    with plain_torch(device), progress(label, len(conditions), "window") as bar:
        for batch in clips.batches(batch_size(device)):
            span = slice(done, done + len(batch))
            rows = function(torch.from_numpy(batch).to(device), conditions[span])
            if not done:
                results = allocate((len(conditions), *rows.shape[1:]), rows.dtype, device)
            results[span] = rows
            done = span.stop
            bar.update(len(batch))
    return results
