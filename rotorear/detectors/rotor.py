"""A detector that listens for one rotor whose speed is out of place."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.detectors.calibrated import CalibratedConfig, CalibratedDetector
from rotorear.detectors.faults import with_faults
from rotorear.detectors.network import as_image, halving_layers, train_briefly
from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines import smoother
from rotorear.lines.sharp import BANDS_PER_PERCENT, CHANNELS, SPEEDS, SharpSpectra
from rotorear.training import Checkpoints


@dataclass(frozen=True, kw_only=True)
class RotorConfig(CalibratedConfig):
    sharp_seconds: float = 0.64  # a frame's length
    track_wander: bool = True  # undo the rotors' common wander within frames, not only between
    rotor_width: int = 32  # channels of the first two layers; the last two have twice as many
    rotor_steps: int = 22  # in an epoch, whatever the number of clips

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0.1, 60, "sharp_seconds")
        self.require(1, 4096, "rotor_width", "rotor_steps")


class Critic(nn.Module):
    """Stacks of orders and their conditions' templates -> (n,) log odds of a fault."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*halving_layers(CHANNELS + 6, width))
        self.head = nn.Sequential(nn.Linear(4 * width, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, stacks: Tensor, templates: Tensor) -> Tensor:
        # A convolution sees only part of a stack, but how loud a far rotor should be depends on
        # the loudest line, wherever that lies. So its height is given at every speed.
        loudest = stacks[:, :1].amax(2, keepdim=True).expand(-1, -1, SPEEDS)
        context = [(1 + loudest).log() / 3, 3 * (stacks[:, :1] / loudest).sqrt()]
        inputs = torch.cat([(1 + stacks).log(), templates, *context], 1) - 0.7
        features = self.layers(as_image(inputs))[:, :, 0]
        log_odds: Tensor = self.head(torch.cat([features.mean(2), features.amax(2)], 1))
        return log_odds[:, 0]


class RotorDetector(CalibratedDetector):
    """Learns what one faulty rotor would sound like, from faults made up out of healthy clips.

    The rotors' common wander is undone, and long frames are divided by their noise floor. Their
    shaft orders are then stacked over the speeds that a rotor may have. A small convolutional
    network sees that stack beside the usual one of the drone and direction. It learns to tell
    healthy clips from copies in which one rotor's lines were moved by 2.3-5%, a faster rotor with
    the odd orders of an unbalanced propeller. The score is its log odds, in standard deviations of
    the training clips.
    """

    settings: RotorConfig
    critic: Critic

    def __init__(self, settings: RotorConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        seconds = min(settings.sharp_seconds, 0.9 * settings.window_seconds)
        self.sharp = SharpSpectra(settings.sr, seconds, track=settings.track_wander).to(device)

    def front_end(self, audio: Tensor) -> Tensor:
        spectra: Tensor = self.sharp(audio)
        return spectra

    def build_networks(self) -> None:
        self.critic = Critic(self.settings.rotor_width)

    def fit_templates(self, spectra: Tensor, groups: Tensor) -> list[Tensor]:
        """Fit all but the network, and return each group's stacks."""
        parts = self.map_groups(lambda batch, _: batch, spectra, groups)
        centres = torch.stack([self.sharp.blade_pass(part) for part in parts])
        stacks = [self.sharp.stack(*pair) for pair in zip(parts, centres, strict=True)]
        templates = torch.stack([_template(part) for part in stacks])
        self.tensors = {"blade_passes": centres, "templates": templates}
        return stacks

    def fit_statistics(
        self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None
    ) -> None:
        data = [torch.cat(self.fit_templates(spectra, groups)), groups.sort().values]
        settings, templates = self.settings, self.tensors["templates"]
        levels = templates[:, :2].sum(1)
        usual = (levels - levels.median(1, keepdim=True).values - 0.05).clamp(1e-6, 0.4)

        def loss(batch: Tensor, group: Tensor) -> Tensor:
            faulty = torch.arange(len(batch), device=self.device) % 2 == 0
            log_odds = self.critic(with_faults(batch, usual[group], faulty), templates[group])
            return F.binary_cross_entropy_with_logits(log_odds, faulty.float())

        self.history = train_briefly(
            self.critic, loss, data, settings, checkpoints, steps=settings.rotor_steps, peak=9
        )

    def statistics(self, spectra: Tensor, group: int) -> Tensor:
        stacks = self.sharp.stack(spectra, self.tensors["blade_passes"][group])
        templates = self.tensors["templates"][group].expand(spectra.shape[0], -1, -1)
        log_odds: Tensor = self.critic(stacks, templates)
        return log_odds[:, None]


def line_sharpness_db(stacks: Tensor) -> Tensor:
    """How far the sharpest blade-pass line typically stands above the spectrum within 1% of it."""
    levels = DB_PER_LOG * stacks[:, 0].log1p()
    surroundings = levels @ smoother(SPEEDS, BANDS_PER_PERCENT).to(levels.device)
    return (levels - surroundings).amax(1).median()


def _template(stacks: Tensor) -> Tensor:
    """(4, SPEEDS): the mean levels of orders 2 and 4, and order 2's spread and low quantile."""
    levels = stacks[:, :2].log1p()
    first = levels[:, :1]
    return torch.cat([levels.mean(0), first.std(0, correction=0), first.quantile(0.2, 0)])
