"""A detector that listens for one rotor out of place."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.detectors.calibrated import CalibratedConfig, CalibratedDetector, rows_of_groups
from rotorear.detectors.faults import with_faults
from rotorear.detectors.network import as_image, halving_layers, train_briefly
from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines.sharp import CHANNELS, SharpSpectra
from rotorear.training import Checkpoints

_TEMPLATE_CHANNELS = 4
_EDGE = 12  # speeds at either end of a stack, from which a moved line would leave it


@dataclass(frozen=True, kw_only=True)
class RotorConfig(CalibratedConfig):
    sharp_seconds: float = 0.64  # a frame's length
    rotor_width: int = 32  # channels of the first two layers; the last two have twice as many
    rotor_steps: int = 15  # in an epoch, whatever the number of clips

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0.1, 60, "sharp_seconds")
        self.require(1, 4096, "rotor_width", "rotor_steps")


class Critic(nn.Module):
    """Stacks of orders and their conditions' templates -> (n,) log odds of a fault."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*halving_layers(CHANNELS + _TEMPLATE_CHANNELS, width))
        self.head = nn.Sequential(nn.Linear(4 * width, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, stacks: Tensor, templates: Tensor) -> Tensor:
        found = self.layers(as_image(torch.cat([(1 + stacks).log(), templates], 1) - 0.7))[:, :, 0]
        log_odds: Tensor = self.head(torch.cat([found.mean(2), found.amax(2)], 1))
        return log_odds[:, 0]


class RotorDetector(CalibratedDetector):
    """Learns what one faulty rotor would sound like, from faults made up out of healthy clips.

    Long frames are divided by their noise floor and aligned on the rotors' common wander. Their
    shaft orders are then stacked over the speeds that a rotor may have. A small convolutional
    network sees that stack beside the usual one of the drone and direction. It learns to tell
    healthy clips from copies in which one rotor's lines were moved by 2.3-5%, with or without the
    odd orders of an unbalanced propeller. The score is its log odds, in standard deviations of the
    training clips.
    """

    settings: RotorConfig
    critic: Critic

    def __init__(self, settings: RotorConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        seconds = min(settings.sharp_seconds, 0.9 * settings.window_seconds)
        self.sharp = SharpSpectra(settings.sr, seconds).to(device)

    def front_end(self, audio: Tensor) -> Tensor:
        spectra: Tensor = self.sharp(audio)
        return spectra

    def build_networks(self) -> None:
        self.critic = Critic(self.settings.rotor_width)

    def fit_statistics(
        self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None
    ) -> None:
        centres, stacks = [], []
        for rows in rows_of_groups(groups):
            own = spectra[rows].to(self.device)
            centres.append(self.sharp.blade_pass(own))
            stacks.append(self.sharp.stack(own, centres[-1]))
        peaks = torch.stack([own[:, 0].amax(1).median() for own in stacks])
        self.tensors = {
            "blade_passes": torch.stack(centres),
            "templates": torch.stack([_template(own) for own in stacks]),
            "clearances_db": DB_PER_LOG * peaks.log(),  # of the nearest rotor, over the floor
        }
        self._train(torch.cat(stacks), groups.sort().values.to(self.device), checkpoints)

    def statistics(self, spectra: Tensor, group: int) -> Tensor:
        stacks = self.sharp.stack(spectra, self.tensors["blade_passes"][group])
        templates = self.tensors["templates"][group].expand(spectra.shape[0], -1, -1)
        log_odds: Tensor = self.critic(stacks, templates)
        return log_odds[:, None]

    def _train(self, stacks: Tensor, groups: Tensor, checkpoints: Checkpoints | None) -> None:
        recipe, device, templates = self.settings, self.device, self.tensors["templates"]
        # Rotors are sought where lines usually lie, a faint one as often as a loud one.
        lines = templates[:, :2].sum(1)
        lines = (lines - lines.median(1, keepdim=True).values - 0.05).clamp(1e-6, 0.4)
        cumulative = lines[:, _EDGE:-_EDGE].cumsum(1)

        def loss(batch: Tensor, group: Tensor) -> Tensor:
            drawn = torch.rand(len(batch), 1, device=device) * cumulative[group, -1:]
            near = _EDGE + (cumulative[group] < drawn).sum(1)
            faulty = torch.arange(len(batch), device=device) % 2 == 0
            log_odds = self.critic(with_faults(batch, near, faulty), templates[group])
            return F.binary_cross_entropy_with_logits(log_odds, faulty.float())

        data, steps = [stacks, groups], recipe.rotor_steps
        self.history = train_briefly(
            self.critic, loss, data, recipe, checkpoints, steps=steps, peak=6
        )


def _template(stacks: Tensor) -> Tensor:
    """Where a condition's lines usually lie, how much they vary, and which are always there."""
    levels = stacks[:, :2].log1p()
    first = levels[:, :1]
    return torch.cat([levels.mean(0), first.std(0, correction=0), first.quantile(0.2, 0)])
