"""The challenge's WaveNet: it predicts each log-mel frame from the frames before it.

Edit this file and train.py trains what you wrote, on the fast GPU path too. The detector needs
only `WaveNet(n_mels, frames)`, its `receptive_field`, and `forward`.

Parameters have the official names and shapes and are created in the official order, so official
checkpoints load and a seed gives the official first weights. Activations are time-major,
(batch, frames, channels), which is the layout that matrix units want.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Norm(nn.LayerNorm):
    """LayerNorm over a clip's channels and frames together. Its weights are (channels, frames)."""

    def __init__(self, channels: int, frames: int) -> None:
        super().__init__([channels, frames])

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[1:], self.weight.T, self.bias.T, self.eps)


class Conv(nn.Conv1d):
    """A causal convolution along time."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, dilation=dilation)
        self.history = (kernel - 1) * dilation

    def forward(self, x: Tensor) -> Tensor:
        if self.history:
            x = F.pad(x, (0, 0, self.history, 0))
        # The same sum, in the form that each device's libraries run fastest.
        return self.as_matmul(x) if x.is_cuda else self.as_convolution(x)

    def as_matmul(self, x: Tensor) -> Tensor:
        if self.history:
            frames = x.shape[1] - self.history
            starts = range(0, self.history + 1, self.dilation[0])
            x = torch.cat([x[:, start : start + frames] for start in starts], dim=2)
        return F.linear(x, self.weight.transpose(1, 2).flatten(1), self.bias)

    def as_convolution(self, x: Tensor) -> Tensor:
        image = x.unsqueeze(1).permute(0, 3, 1, 2)  # channels-last, so nothing is copied
        y = F.conv2d(image, self.weight.unsqueeze(2), self.bias, dilation=(1, self.dilation[0]))
        return y.permute(0, 2, 3, 1).squeeze(1)


class Block(nn.Module):
    """A gated, dilated convolution, with the projections of its skip and residual outputs."""

    def __init__(self, n_mels: int, width: int, frames: int, kernel: int, dilation: int) -> None:
        super().__init__()

        def branch(activation: nn.Module) -> nn.Module:
            conv = nn.Sequential()
            conv.add_module("conv1", Conv(width, width, kernel, dilation))
            return nn.Sequential(Norm(width, frames), conv, activation)

        self.sigmoid_conv = branch(nn.Sigmoid())
        self.tanh_conv = branch(nn.Tanh())
        self.skip_connection = nn.Sequential(Norm(width, frames), Conv(width, n_mels))
        self.residual = nn.Sequential(Norm(width, frames), Conv(width, width))

    def forward(self, x: Tensor, last: bool) -> tuple[Tensor, Tensor]:
        gate = self.sigmoid_conv(x) * self.tanh_conv(x)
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
        skips = torch.zeros_like(log_mel)
        for block in self.blocks:
            x, skip = block(x, last=block is self.blocks[-1])
            skips = skips + skip
        prediction: Tensor = self.skip_connection(skips)
        return prediction[:, self.receptive_field - 1 : -1]
