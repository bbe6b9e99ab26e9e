"""The challenge's WaveNet: it predicts each log-mel frame from the frames before it.

Edit this file and train.py trains what you wrote; any PyTorch layer will do. The rest of rotorear
needs only `WaveNet(n_mels, frames)`, its `receptive_field`, `forward` and `errors`. Each further
keyword of `WaveNet` is a parameter of its annotated type, as in `--param blocks=4`.

Weights have the official names and shapes and are created in the official order, so official
checkpoints load and a seed gives the official first weights. Activations are time-major,
(batch, frames, channels), which is the layout that matrix units want.

Each official LayerNorm is `standardise` followed by a `Scale`, so that two branches that normalise
the same tensor share the first half.
"""

import torch
from torch import Tensor, nn

from rotorear.ops import causal_conv, scale, standardise


class Scale(nn.Module):
    """A LayerNorm's weight and bias, one of each for every channel of every frame."""

    def __init__(self, channels: int, frames: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels, frames))
        self.bias = nn.Parameter(torch.zeros(channels, frames))

    def forward(self, x: Tensor) -> Tensor:
        return scale(x, self.weight, self.bias)


class Norm(Scale):
    """A whole LayerNorm, over a clip's channels and frames together."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(standardise(x))


class Conv(nn.Conv1d):
    """A causal convolution along time."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return causal_conv(x, self.weight, self.bias, self.dilation[0])


class Block(nn.Module):
    """A gated, dilated convolution, with the projections of its skip and residual outputs."""

    def __init__(self, n_mels: int, width: int, frames: int, kernel: int, dilation: int) -> None:
        super().__init__()

        def branch(activation: nn.Module) -> nn.Module:
            conv = nn.Sequential()
            conv.add_module("conv1", Conv(width, width, kernel, dilation))
            return nn.Sequential(Scale(width, frames), conv, activation)

        self.sigmoid_conv = branch(nn.Sigmoid())
        self.tanh_conv = branch(nn.Tanh())
        self.skip_connection = nn.Sequential(Scale(width, frames), Conv(width, n_mels))
        self.residual = nn.Sequential(Scale(width, frames), Conv(width, width))

    def forward(self, x: Tensor, last: bool) -> tuple[Tensor, Tensor]:
        standard = standardise(x)
        gate = standardise(self.sigmoid_conv(standard) * self.tanh_conv(standard))
        if not last:  # nothing reads the last block's residual
            x = x + self.residual(gate)
        return x, self.skip_connection(gate)


class WaveNet(nn.Module):
    def __init__(
        self, n_mels: int, frames: int, *, blocks: int = 3, widen: int = 4, kernel: int = 3
    ) -> None:
        super().__init__()
        width = widen * n_mels
        self.receptive_field: int = 1 + (kernel - 1) * (2**blocks - 1)
        self.feature_layer = nn.Sequential(Norm(n_mels, frames), Conv(n_mels, width))
        self.blocks = nn.ModuleList(
            Block(n_mels, width, frames, kernel, 2**depth) for depth in range(blocks)
        )
        self.skip_connection = nn.Sequential(
            nn.ReLU(),
            Norm(n_mels, frames),
            Conv(n_mels, n_mels),
            nn.ReLU(),
            Norm(n_mels, frames),
            Conv(n_mels, n_mels),
        )

    def forward(self, log_mel: Tensor) -> Tensor:
        """(batch, frames, n_mels) -> the prediction of log_mel[:, receptive_field:]."""
        x = self.feature_layer(log_mel)  # (batch, frames, width)
        skips = []
        for block in self.blocks:
            x, skip = block(x, last=block is self.blocks[-1])
            skips.append(skip)
        prediction: Tensor = self.skip_connection(sum(skips[1:], skips[0]))
        return prediction[:, self.receptive_field - 1 : -1]

    def errors(self, log_mel: Tensor, drone: Tensor, direction: Tensor) -> Tensor:
        """(batch,): each clip's mean squared prediction error, in dB². It is both loss and score.

        The baseline makes no use of the clips' drone and direction.
        """
        prediction: Tensor = self(log_mel)
        return (prediction - log_mel[:, self.receptive_field :]).square().mean((1, 2))
