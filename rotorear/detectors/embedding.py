"""A detector that learns what to listen for, from healthy clips alone."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.detectors.calibrated import (
    CalibratedConfig,
    CalibratedDetector,
    means_and_covariances,
    whiteners,
)
from rotorear.lines import VIEWS, smoother
from rotorear.training import Checkpoints, train

_STEPS_PER_EPOCH = 20  # whatever the number of clips


@dataclass(frozen=True, kw_only=True)
class EmbeddingConfig(CalibratedConfig):
    width: int = 32  # channels of the first two layers; the last two have twice as many
    dimensions: int = 96
    ridge: float = 1.0  # times the mean variance, on the diagonal of the embeddings' covariance
    speed_steps: tuple[int, ...] = (0, 0, 0, -1, 1, -2, 2, -3, 3)  # drawn evenly; each is a class
    speed_step: float = 0.03
    jitter: float = 0.006  # of speed, within a class: no two flights are trimmed alike
    label_smoothing: float = 0.4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1, 4096, "width", "dimensions")
        self.require(0, 1000, "ridge")
        self.require(0, 1, "speed_step", "jitter", "label_smoothing")


class _Halving(nn.Conv1d):
    """A convolution that halves (n, channels, 1, bands). Only the 2-D form can run channels-last,
    which on a CPU takes two thirds of the time."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(inputs, outputs, kernel, stride=2, padding=kernel // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight[:, :, None], None, (1, 2), (0, self.kernel_size[0] // 2))


class Encoder(nn.Module):
    """(n, VIEWS, bands) of log power -> (n, dimensions), by convolutions along frequency."""

    blur: Tensor

    def __init__(self, bands: int, narrow: int, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("blur", smoother(bands, 16), persistent=False)
        layers: list[nn.Module] = []
        channels = VIEWS + 1
        for width, kernel in ((narrow, 7), (narrow, 5), (2 * narrow, 5), (2 * narrow, 3)):
            layers += [_Halving(channels, width, kernel), nn.BatchNorm2d(width), nn.ReLU(True)]
            channels, bands = width, (bands + 1) // 2
        project = nn.Linear(channels * bands, dimensions, bias=False)
        self.layers = nn.Sequential(*layers, nn.Flatten(), project, nn.BatchNorm1d(dimensions))

    def forward(self, spectra: Tensor) -> Tensor:
        envelope = spectra @ self.blur
        tilt = envelope[:, :1] - envelope[:, :1].mean(2, keepdim=True)
        image = torch.cat([spectra - envelope, 0.3 * tilt], 1).mT.contiguous()[:, None]
        embedding: Tensor = self.layers(image.permute(0, 3, 1, 2))
        return embedding


class EmbeddingDetector(CalibratedDetector):
    """Learns an embedding by self-supervision and scores by distance in it.

    A small convolutional network over time-pooled spectra learns to name a healthy clip's drone
    and direction, and which of seven playback speeds it is heard at. That makes it attend to where
    the rotors' lines lie and ignore the background. The score is the Mahalanobis distance of a
    clip's unit-length embedding from the training clips of its drone and direction, in standard
    deviations of those clips.
    """

    settings: EmbeddingConfig
    encoder: Encoder

    def build_networks(self) -> None:
        self.encoder = Encoder(len(self.lines.hertz), self.settings.width, self.settings.dimensions)

    def fit_statistics(
        self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None
    ) -> None:
        self._train(spectra, groups, checkpoints)
        embeddings = self.map_groups(lambda batch, _: self.embed_windows(batch), spectra, groups)
        means, covariances = means_and_covariances(embeddings, self.settings.ridge)
        self.tensors = {"means": means, "whiteners": whiteners(covariances)}

    def statistics(self, spectra: Tensor, group: int) -> Tensor:
        offsets = self.embed_windows(spectra) - self.tensors["means"][group]
        distances: Tensor = (offsets @ self.tensors["whiteners"][group]).norm(dim=1, keepdim=True)
        return distances

    def embed_windows(self, windows: Tensor) -> Tensor:
        return F.normalize(self.encoder(self.lines.at_speed(windows)))

    def _train(self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None) -> None:
        recipe, device = self.settings, self.device
        steps = torch.tensor(recipe.speed_steps, device=device)
        speeds, speed_class = steps.unique(return_inverse=True)
        classes = (int(groups.max()) + 1) * len(speeds)
        head = nn.Sequential(nn.ReLU(), nn.Linear(recipe.dimensions, classes)).to(device)

        def loss(batch: Tensor, group: Tensor) -> Tensor:
            n = len(batch)
            stretch = 0.8 + 0.4 * torch.rand(n, 1, device=device)
            drawn = torch.randint(len(steps), (n,), device=device)
            change = steps[drawn, None] * recipe.speed_step * stretch
            speed = (change + recipe.jitter * torch.randn(n, 1, device=device)).exp()
            played = self.lines.at_speed(batch, speed)
            targets = group * len(speeds) + speed_class[drawn]
            logits = head(self.encoder(played))
            return F.cross_entropy(logits, targets, label_smoothing=recipe.label_smoothing)

        # The network is too small to gain from bf16 or a compiler, and batch norm needs two rows.
        size = max(2, self.settings.batch_size)
        self.history = train(
            nn.ModuleList([self.encoder, head]),
            loss,
            [spectra, groups],
            replace(self.settings, precision="fp32", compile=False, batch_size=size),
            checkpoints=checkpoints,
            schedule=lambda done: 3 * torch.minimum(10 * done + 0.01, (1 - done) / 0.9),
            draws=_STEPS_PER_EPOCH * size,
        )
