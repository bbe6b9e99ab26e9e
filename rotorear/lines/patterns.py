"""Each manoeuvre has its pattern of the rotors' speeds, whatever their common speed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rotorear.lines.orders import dilate, to_db, to_power
from rotorear.lines.rotors import HEALTHY_BALANCE, RotorFinder, Rotors

# Standard deviations between two windows of one manoeuvre: of a rotor's speed, and of its level.
_JITTER, _JITTER_DB = 0.007, 6
_SCATTER_DB = 1.5  # of a band of noise
_MOST_EVIDENCE = 18.0  # log-likelihood that one line can give
_TONES_DB = -12.0  # against the loudest rotor: a background's tone is seldom louder
_REPLACED = 6  # a faint new line may cost up to this many times what the missing lines cost
_RIVAL_DB = 5  # a rotor this near the loudest may be the loudest next time
_NEAREST = 3  # `off_speed` is a mean over this many nearest examples
_QUANTILES, _SLACK = 20, 2  # of the lines' power over speed; and how many gusts may shift it by
_SKIRTS = 0.02  # the share of the loudest rotor's power that leaks out beside its line
_PRECISION = 0.006  # speeds this close are one reading
_USUAL_SPEED = 3.0  # the cap on the log prior against a reading far from the median speed


class Match(NamedTuple):
    off_speed: Tensor  # (n,) percent
    speed: Tensor  # (n,) the rotors' mean, as a band


class SpeedPattern(nn.Module):
    """Lays a window's loudest rotor over that of each healthy example, and compares the others.

    Costs are negative log-likelihoods. A line that is out of place costs its squared distance from
    the nearest in the example, but no more than the evidence that it has come or gone. So a line
    that noise hides costs nothing, and the examples that fit say where it is.
    """

    # Of the examples, as in `Rotors`.
    places: Tensor
    levels: Tensor
    evidence: Tensor
    sound: Tensor
    noise: Tensor
    quantiles: Tensor
    smear: Tensor  # the usual width of the lines
    centres: Tensor  # (examples,): the rotors' mean place

    def __init__(self, finder: RotorFinder) -> None:
        super().__init__()
        self.finder, self.step = finder, finder.orders.config.order_step
        for name in (*Rotors._fields[1:], "quantiles", "smear", "centres"):
            self.register_buffer(name, torch.zeros(1))

    def learn(self, rotors: Rotors) -> float:
        """Gives the usual `off_speed` of one of these windows among the others."""
        rivals = (rotors.levels > -_RIVAL_DB) & (rotors.evidence > 0)
        rivals[:, 0] = True
        window, rival = rivals.nonzero().unbind(1)  # an example is a window, centred on one rotor
        shift, reach = rotors.places[window, rival][:, None], self.finder.reach
        bands = (self.finder.places + reach + shift).clamp(0, 2 * reach)
        self.places = (rotors.places[window] - shift).clamp(-reach, reach)
        self.levels, self.evidence = rotors.levels[window], rotors.evidence[window]
        self.sound, self.noise = (x[window].gather(1, bands) for x in (rotors.sound, rotors.noise))
        self.smear = self.finder.smear(rotors).median().clamp(min=1.0)
        self.quantiles = _quantiles(rotors)[window]
        self.centres = self._centres(rotors)[window] - shift[:, 0]
        fault = self._compare(rotors)[1]
        itself = torch.arange(len(fault), device=window.device)[:, None] == window
        # Rotors that wander within a window hold no pattern, so a near one is mere chance.
        return float(self._percent(fault + 1e3 * itself, rotors).median() * self.smear)

    def forward(self, rotors: Rotors) -> Match:
        """The examples vote on the mean speed, each by its likelihood."""
        misfit, fault, common = self._compare(rotors)
        chances, votes = (-misfit).softmax(1), self._votes(self.centres)
        weights = chances * votes.T[(chances @ votes).argmax(1)] + 1e-20
        centre = (weights * (self.centres + common)).sum(1) / weights.sum(1)
        return Match(self._percent(fault, rotors), rotors.loudest + centre)

    def _percent(self, fault: Tensor, rotors: Rotors) -> Tensor:
        """The change in one rotor's speed that would cost as much as the nearest examples do."""
        nearest = fault.topk(min(_NEAREST, fault.shape[1]), largest=False).values
        return 100 * _JITTER * (2 * nearest.mean(1)).sqrt() / self._extra_smear(rotors)

    def _extra_smear(self, rotors: Rotors) -> Tensor:
        """A window with more lines than rotors has a change of manoeuvre in it, or other tones."""
        return (self.finder.smear(rotors) / self.smear).clamp(min=1.0)

    def _compare(self, rotors: Rotors) -> tuple[Tensor, Tensor, Tensor]:
        """(n, examples): the negative log-likelihood under each; the part of it that background
        tones cannot explain; and the common speed's offset from the loudest rotor's, in bands."""
        distance, common = self._distances(rotors)
        # The lines that are new in the window. These are (n, rotors, examples).
        here, there = rotors.places + self.finder.reach, self.places.T + self.finder.reach
        level, noise = (x.gather(1, here)[..., None] for x in (rotors.sound, rotors.noise))
        added = noise - self.noise.T[here]
        new = _cost(level - _in_noise(_widened(self.sound).T[here], noise, added) - _SCATTER_DB)
        new = torch.minimum(new, distance.amin(2)) * (rotors.evidence > 0)[..., None]
        # The example's lines that have gone, although the window's noise would not hide them.
        hiding = rotors.noise[:, there]
        level_then, noise_then = (x.gather(1, there.T).T for x in (self.sound, self.noise))
        expected = _in_noise(level_then, hiding, hiding - noise_then)
        gone = _cost(expected - _widened(rotors.sound)[:, there])
        gone = (torch.minimum(gone, distance.amin(1)) * (self.evidence.T > 0)).sum(1)
        gone = gone + common.square() / 2
        # A background that was not enrolled may add tones, but it takes no line away.
        tones = (noise + 3 * added.clamp(min=0.0)).clamp(max=_TONES_DB)
        above_tones = torch.minimum(new, _cost(level - tones - _SCATTER_DB)).sum(1)
        fault = gone + torch.maximum(above_tones, torch.minimum(new.sum(1), _REPLACED * gone))
        fault = torch.maximum(fault, (self._moved(rotors) * self.step / _JITTER).square() / 2)
        return gone + new.sum(1), fault, common * (_JITTER / self.step)

    def _moved(self, rotors: Rotors) -> Tensor:
        """(n, examples): the bands by which a rotor's share of the power has moved against the
        rest. Unlike the lines, that shows a rotor which has left one line and joined another."""
        now, then = _quantiles(rotors)[:, None], self.quantiles
        higher = (now[..., :-_SLACK] - then[:, _SLACK:]).amax(2)
        lower = (then[:, :-_SLACK] - now[..., _SLACK:]).amax(2)
        return (higher + lower).clamp(min=0.0) / self.smear**2  # wandering rotors move it too

    def _distances(self, rotors: Rotors) -> tuple[Tensor, Tensor]:
        """(n, its rotors, an example's rotors, examples): the cost of pairing two lines. Also the
        common change of speed, in jitters, from all the pairs that nearly meet."""
        places = (rotors.places.float()[:, :, None, None] - self.places.T) * (self.step / _JITTER)
        levels = (rotors.levels[:, :, None, None] - self.levels.T) / _JITTER_DB
        unheard = (rotors.evidence <= 0)[:, :, None, None] | (self.evidence.T <= 0)
        rest = levels.square() / 2 + 1e3 * unheard
        meet = ((places.square() / 2 + rest) / -3).clamp(min=-30.0).exp()
        common = (meet * places).sum((1, 2), True) / meet.sum((1, 2), True)
        return (places - common).square() / 2 + rest, common[:, 0, 0]

    def _centres(self, rotors: Rotors) -> Tensor:
        """(n,): each healthy window's mean place."""
        means, chances = self.finder.means(rotors, HEALTHY_BALANCE)
        support = ((chances[..., None] * self._votes(means)).sum(1) + 0.002).log()
        places = self.finder.places
        # Thrust must equal weight, so of two readings the usual speed is the likelier.
        speeds = (rotors.loudest + places[support.argmax(1)]).float()
        usual = speeds.median()
        spread = 1.5 * (speeds - usual).abs().median() + _PRECISION / self.step
        unusual = ((rotors.loudest[:, None] + places - usual) / spread).square().log1p()
        return places[(support - unusual.clamp(max=_USUAL_SPEED)).argmax(1)].float()

    def _votes(self, means: Tensor) -> Tensor:
        """(..., places): 1 at each mean, and falling away from it."""
        distance = (means[..., None] - self.finder.places) * (self.step / _PRECISION)
        return (distance.square() / -2).clamp(min=-30.0).exp()


def _quantiles(rotors: Rotors) -> Tensor:
    """(n, _QUANTILES): the places below which each share of the lines' power lies."""
    lines = to_power(rotors.sound) - 2 * to_power(rotors.noise) - _SKIRTS
    below = lines.clamp(min=1e-9).cumsum(1)
    shares = (torch.arange(_QUANTILES, device=below.device) + 0.5) / _QUANTILES
    return (below[..., None] < below[:, -1:, None] * shares).float().sum(1)


def _cost(excess_db: Tensor) -> Tensor:
    return ((excess_db / _SCATTER_DB).clamp(min=0.0).square() / 2).clamp(max=_MOST_EVIDENCE)


def _in_noise(level: Tensor, noise: Tensor, added: Tensor) -> Tensor:
    """What an example's level would be in this noise, which is `added` dB over the example's."""
    return to_db(to_power(level) + to_power(noise) * (1 - to_power(-added)).clamp(min=0.0))


def _widened(sound: Tensor) -> Tensor:
    return dilate(sound[:, None], 1)[:, 0]
