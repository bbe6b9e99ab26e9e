"""A detector that scores by distance in an embedding, which it learns from healthy clips alone."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.detectors.calibrated import (
    CalibratedConfig,
    CalibratedDetector,
    means_and_covariances,
    whiteners,
)
from rotorear.detectors.network import as_image, halving_layers, train_briefly
from rotorear.errors import RotorearError
from rotorear.lines import COARSE, VIEWS, smoother
from rotorear.training import Checkpoints


@dataclass(frozen=True, kw_only=True)
class EmbeddingConfig(CalibratedConfig):
    width: int = 24  # channels of the first two layers; the last two have twice as many
    dimensions: int = 64
    steps: int = 15  # in an epoch, whatever the number of clips
    ridge: float = 0.15  # times the mean variance, on the diagonal of the embeddings' covariance
    speed_steps: tuple[int, ...] = (0, 0, 0, -1, 1, -2, 2, -3, 3)  # drawn evenly; each is a class
    scoring_steps: tuple[int, ...] = (-2, 0, 2)  # a clip's embeddings at these are concatenated
    speed_step: float = 0.03  # a step changes the playback speed by this fraction
    jitter: float = 0.006  # random change of speed within a class, as between healthy flights
    label_smoothing: float = 0.4
    band_noise: float = 0.5  # added to the log power, so that the clips are not memorised

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1, 4096, "width", "dimensions", "steps")
        self.require(0, 1000, "ridge")
        self.require(0, 1, "speed_step", "jitter", "label_smoothing", "band_noise")
        if not self.speed_steps or not self.scoring_steps:
            raise RotorearError("speed_steps and scoring_steps each need at least one step.")


class Encoder(nn.Module):
    """(n, VIEWS, bands) of log power -> (n, dimensions), by convolutions along frequency."""

    def __init__(self, bands: int, width: int, dimensions: int) -> None:
        super().__init__()
        self.blur = nn.Buffer(smoother(bands, 16), persistent=False)
        layers = halving_layers(VIEWS + 1, width)
        project = nn.Linear(2 * width * math.ceil(bands / 16), dimensions, bias=False)
        self.layers = nn.Sequential(*layers, nn.Flatten(), project, nn.BatchNorm1d(dimensions))

    def forward(self, spectra: Tensor) -> Tensor:
        envelope = spectra @ self.blur
        tilt = envelope[:, :1] - envelope[:, :1].mean(2, keepdim=True)
        embedding: Tensor = self.layers(as_image(torch.cat([spectra - envelope, 0.3 * tilt], 1)))
        return embedding


class EmbeddingDetector(CalibratedDetector):
    """Learns an embedding by self-supervision and scores by distance in it.

    A small convolutional network over time-pooled spectra learns to name a healthy clip's drone
    and direction, and which of seven playback speeds it is played at. That makes it attend to where
    the rotors' lines lie and ignore the background. A clip is embedded at three speeds. The score
    is the Mahalanobis distance of the combined, unit-length embedding from the training clips of
    its drone and direction, in standard deviations of those clips.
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
        speeds = [math.exp(step * self.settings.speed_step) for step in self.settings.scoring_steps]
        played = torch.stack([self.lines.at_speed(windows, speed) for speed in speeds], 1)
        embeddings = F.normalize(self.encoder(played.flatten(0, 1)))
        return embeddings.reshape(windows.shape[0], -1) / math.sqrt(len(speeds))

    def _train(self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None) -> None:
        settings, device = self.settings, self.device
        steps = torch.tensor(settings.speed_steps, device=device)
        speeds, speed_class = steps.unique(return_inverse=True)
        classes = (int(groups.max()) + 1) * len(speeds)
        head = nn.Sequential(nn.ReLU(), nn.Linear(settings.dimensions, classes)).to(device)
        view_noise = torch.ones(VIEWS, 1, device=device)
        view_noise[COARSE] = 0.5  # it averages four times as many frames

        def loss(batch: Tensor, group: Tensor) -> Tensor:
            n = len(batch)
            stretch = 0.8 + 0.4 * torch.rand(n, 1, device=device)
            choice = torch.randint(len(steps), (n,), device=device)
            change = steps[choice, None] * settings.speed_step * stretch
            speed = (change + settings.jitter * torch.randn(n, 1, device=device)).exp()
            played = self.lines.at_speed(batch, speed)
            # The same noise in every view, or the network could average it away.
            noise = torch.randn_like(played[:, :1]) * 2 * torch.rand(n, 1, 1, device=device)
            played = played + settings.band_noise * noise * view_noise
            targets = group * len(speeds) + speed_class[choice]
            logits = head(self.encoder(played))
            return F.cross_entropy(logits, targets, label_smoothing=settings.label_smoothing)

        network, data = nn.ModuleList([self.encoder, head]), [spectra, groups]
        self.history = train_briefly(
            network, loss, data, settings, checkpoints, steps=settings.steps, peak=3
        )
