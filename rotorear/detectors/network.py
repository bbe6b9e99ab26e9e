"""What the small networks of the line detectors share: their layers and their training."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.training import Checkpoints, Loss, TrainingConfig, train

# Below this batch size times parameter count, training uses one thread. A second would save only
# a quarter of the time, and triple it whenever another program wants that thread's core.
_MIN_WORK_FOR_THREADS = 2 * 10**7


class _Halving(nn.Conv1d):
    """A convolution that halves (n, channels, 1, bands). Only the 2-D form can run channels-last,
    which on a CPU takes two thirds of the time."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(inputs, outputs, kernel, stride=2, padding=kernel // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight[:, :, None], None, (1, 2), (0, self.kernel_size[0] // 2))


def halving_layers(channels: int, width: int) -> list[nn.Module]:
    """Four convolutions along frequency, to 2 * `width` channels and a sixteenth of the bands."""
    layers: list[nn.Module] = []
    for outputs, kernel in ((width, 7), (width, 5), (2 * width, 5), (2 * width, 3)):
        layers += [_Halving(channels, outputs, kernel), nn.BatchNorm2d(outputs), nn.ReLU(True)]
        channels = outputs
    return layers


def as_image(spectra: Tensor) -> Tensor:
    """(n, channels, bands) -> (n, channels, 1, bands), channels-last, for `halving_layers`."""
    return spectra.mT.contiguous()[:, None].permute(0, 3, 1, 2)


def train_briefly(
    network: nn.Module,
    loss: Loss,
    data: Sequence[Tensor],
    settings: TrainingConfig,
    checkpoints: Checkpoints | None,
    *,
    steps: int,
    peak: float,
) -> list[float]:
    """`train` for so many `steps` an epoch, at a rate that rises to `peak` times lr and falls."""
    # The network is too small to gain from bf16 or a compiler, and batch norm needs two rows.
    size = max(2, settings.batch_size)
    work = size * sum(weight.numel() for weight in network.parameters())
    # Unlike torch.set_num_threads, this affects the calling thread only, and is fully undone.
    with threadpool_limits(1 if work < _MIN_WORK_FOR_THREADS else None, "openmp"):
        return train(
            network,
            loss,
            data,
            replace(settings, precision="fp32", eager=True, batch_size=size),
            checkpoints=checkpoints,
            schedule=lambda done: peak * torch.minimum(10 * done + 0.01, (1 - done) / 0.9),
            draws=steps * size,
        )
