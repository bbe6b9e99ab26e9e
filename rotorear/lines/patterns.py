"""Each manoeuvre has its own pattern of the rotors' speeds, whatever their common speed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rotorear.lines.orders import dilate, to_db, to_power
from rotorear.lines.rotors import HEALTHY_BALANCE, RotorFinder, Rotors

_JITTER, _JITTER_DB = 0.007, 6  # of a rotor's line, between two windows of one manoeuvre
_SCATTER_DB = 1.5  # of a band of noise
_CERTAIN, _CHANCE_TONE = 18.0, 4.0  # nats: the most for a line, and for one in a new background
_RIVAL_DB = 5  # a rotor this near the loudest may be the loudest next time
_NEW_DB = 1.5  # over the enrolled noise, a background is a new one
_STRAY = 0.1  # a slowed rotor seldom lies further than this from every healthy line
_TONES_DB, _STRAY_TONES_DB = -12.0, -9.0  # against the loudest rotor, what passes for a tone
_VOUCHES = 6  # a line that has gone vouches for a new one with this many times its own evidence
_NEAREST, _ALIKE = 3, 12  # examples
_QUANTILES, _SLACK = 20, 2  # of the lines' power; gusts and beats shift it by this many
_SKIRTS = 0.02  # of the loudest rotor's power
_PRECISION = 0.006  # speeds this close are one reading


class Match(NamedTuple):
    off_speed: Tensor  # (n,) percent
    speed: Tensor  # (n,) the rotors' mean, as a band


class SpeedPattern(nn.Module):
    """Lays a window's loudest rotor over that of each healthy example, and compares the others.

    A line out of place costs its distance from the nearest that it could be, but no more than the
    evidence that it is there, or gone. So one that noise hides costs nothing, and the examples
    that fit say where it is.
    """

    # Of the examples, as in `Rotors`.
    places: Tensor
    levels: Tensor
    evidence: Tensor
    sound: Tensor
    noise: Tensor
    quantiles: Tensor
    smear: Tensor  # the usual one
    centres: Tensor  # (examples,): the rotors' mean place

    def __init__(self, finder: RotorFinder) -> None:
        super().__init__()
        self.finder, self.step = finder, finder.orders.config.order_step
        for name in (
            "places",
            "levels",
            "evidence",
            "sound",
            "noise",
            "quantiles",
            "smear",
            "centres",
        ):
            self.register_buffer(name, torch.zeros(1))

    def learn(self, rotors: Rotors) -> float:
        """Gives the usual `off_speed` of one of these windows among the others."""
        rivals = (rotors.levels > -_RIVAL_DB) & (rotors.evidence > 0)
        rivals[:, 0] = True
        window, rival = rivals.nonzero().unbind(1)
        shift, reach = rotors.places[window, rival][:, None], self.finder.reach
        bands = (torch.arange(2 * reach + 1, device=shift.device) + shift).clamp(0, 2 * reach)
        self.places = (rotors.places[window] - shift).clamp(-reach, reach)
        self.levels, self.evidence = rotors.levels[window], rotors.evidence[window]
        self.sound, self.noise = (x[window].gather(1, bands) for x in (rotors.sound, rotors.noise))
        self.smear = self.finder.smear(rotors).median().clamp(min=1.0)
        self.quantiles = _quantiles(rotors)[window]
        misfit, fault, _ = self._compare(rotors)
        self.centres = self._centres(rotors, misfit, window, shift)[window] - shift[:, 0]
        itself = torch.arange(len(misfit), device=window.device)[:, None] == window
        # Rotors that wander within a window hold no pattern, so a near one is mere chance.
        return float(self._percent(fault + 1e3 * itself, rotors).median() * self.smear)

    def forward(self, rotors: Rotors) -> Match:
        misfit, fault, common = self._compare(rotors)
        chances = (-misfit).softmax(1)
        likeness = self._likeness(self.centres)
        votes = chances @ likeness
        best = votes.argmax(1)
        weights = chances * likeness.T[best] + 1e-20
        centre = (weights * (self.centres + common)).sum(1) / weights.sum(1)
        return Match(self._percent(fault, rotors), rotors.loudest + centre)

    def _percent(self, fault: Tensor, rotors: Rotors) -> Tensor:
        nearest = fault.topk(min(_NEAREST, fault.shape[1]), largest=False).values
        # A window with more lines than rotors has a change of manoeuvre in it, or other tones.
        doubt = (self.finder.smear(rotors) / self.smear).clamp(min=1.0)
        return 100 * _JITTER * (2 * nearest.mean(1)).sqrt() / doubt

    def _compare(self, rotors: Rotors) -> tuple[Tensor, Tensor, Tensor]:
        """(n, examples): the nats of all that differs, those that no background can explain, and
        the bands by which the common speed is higher than the loudest rotor says."""
        own = Rotors(self.centres, self.places, self.levels, self.evidence, self.sound, self.noise)
        distance, common = self._distances(rotors)
        # These are (n, rotors, examples).
        here, there = rotors.places + self.finder.reach, own.places.T + self.finder.reach
        level, noise = (rotors.at(x)[..., None] for x in (rotors.sound, rotors.noise))
        added = noise - own.noise.T[here]
        new = _nats(level - _in_noise(_widened(own.sound).T[here], noise, added) - _SCATTER_DB)
        new = torch.minimum(new, distance.amin(2)) * (rotors.evidence > 0)[..., None]
        hiding = rotors.noise[:, there]
        expected = _in_noise(own.at(own.sound).T, hiding, hiding - own.at(own.noise).T)
        gone = _nats(expected - _widened(rotors.sound)[:, there])
        gone = (torch.minimum(gone, distance.amin(1)) * (own.evidence.T > 0)).sum(1)
        gone = gone + common.square() / 2
        # A background that was not enrolled has tones of its own, but it takes no line away.
        tones = (noise + 3 * added.clamp(min=0.0)).clamp(max=_TONES_DB)
        far = (distance.amin(2) > (_STRAY / _JITTER) ** 2 / 2) & (added > _NEW_DB)
        tones = torch.where(far, _STRAY_TONES_DB, tones)
        sure = torch.minimum(new, _nats(level - tones - _SCATTER_DB)).sum(1)
        misfit = gone + torch.where(added > _NEW_DB, new.clamp(max=_CHANCE_TONE), new).sum(1)
        fault = gone + torch.maximum(sure, torch.minimum(new.sum(1), _VOUCHES * gone))
        fault = torch.maximum(fault, (self._moved(rotors) * self.step / _JITTER).square() / 2)
        return misfit, fault, common * (_JITTER / self.step)

    def _moved(self, rotors: Rotors) -> Tensor:
        """(n, examples): the bands by which a rotor's share of the power has moved against the
        rest. Unlike the lines, that shows a rotor which has left one twin and joined another."""
        now, then = _quantiles(rotors)[:, None], self.quantiles
        higher = (now[..., :-_SLACK] - then[:, _SLACK:]).amax(2)
        lower = (then[:, :-_SLACK] - now[..., _SLACK:]).amax(2)
        return (higher + lower).clamp(min=0.0) / self.smear**2  # wandering rotors move it too

    def _distances(self, rotors: Rotors) -> tuple[Tensor, Tensor]:
        """(n, its rotors, an example's rotors, examples) nats between two lines. The loudest rotor
        strays too, so all that nearly meet set the common speed: also given, in jitters."""
        places = (rotors.places.float()[:, :, None, None] - self.places.T) * (self.step / _JITTER)
        levels = (rotors.levels[:, :, None, None] - self.levels.T) / _JITTER_DB
        unheard = (rotors.evidence <= 0)[:, :, None, None] | (self.evidence.T <= 0)
        rest = levels.square() / 2 + 1e3 * unheard
        meet = ((places.square() / 2 + rest) / -3).clamp(min=-30.0).exp()
        common = (meet * places).sum((1, 2), True) / meet.sum((1, 2), True)
        return (places - common).square() / 2 + rest, common[:, 0, 0]

    def _centres(self, rotors: Rotors, misfit: Tensor, window: Tensor, shift: Tensor) -> Tensor:
        """(n,): each window's mean place, from its own lines and those of the windows like it."""
        means, chances = self.finder.means(rotors, HEALTHY_BALANCE)
        votes = (chances[..., None] * self._likeness(means)).sum(1)[window]
        reach = self.finder.reach
        places = torch.arange(-reach, reach + 1, device=votes.device)
        nats = (votes.gather(1, (places + reach + shift).clamp(0, 2 * reach)) + 0.002).log()
        misfit, alike = misfit.topk(min(_ALIKE, len(window)), largest=False)
        near = (misfit <= 5 * misfit[:, : _NEAREST + 1].amax(1).median() + 1e-3).float()
        nats = (nats[alike] * near[..., None]).mean(1)
        # Thrust must equal weight, so of two readings the usual speed is the likelier.
        speeds = (rotors.loudest + places[nats.argmax(1)]).float()
        usual = speeds.median()
        spread = 1.5 * (speeds - usual).abs().median() + _PRECISION / self.step
        unusual = ((rotors.loudest[:, None] + places - usual) / spread).square().log1p()
        return places[(nats - unusual.clamp(max=3.0)).argmax(1)].float()

    def _likeness(self, means: Tensor) -> Tensor:
        """(..., places): 1 at each mean, and falling away from it."""
        places = torch.arange(-self.finder.reach, self.finder.reach + 1, device=means.device)
        distance = (means[..., None] - places) * (self.step / _PRECISION)
        return (distance.square() / -2).clamp(min=-30.0).exp()


def _quantiles(rotors: Rotors) -> Tensor:
    """(n, _QUANTILES): the places below which each share of the lines' power lies."""
    lines = to_power(rotors.sound) - 2 * to_power(rotors.noise) - _SKIRTS
    below = lines.clamp(min=1e-9).cumsum(1)
    shares = (torch.arange(_QUANTILES, device=below.device) + 0.5) / _QUANTILES
    return (below[..., None] < below[:, -1:, None] * shares).float().sum(1)


def _nats(excess_db: Tensor) -> Tensor:
    return ((excess_db / _SCATTER_DB).clamp(min=0.0).square() / 2).clamp(max=_CERTAIN)


def _in_noise(level: Tensor, noise: Tensor, added: Tensor) -> Tensor:
    """What an example's level would be in this noise, which is `added` dB over its own."""
    return to_db(to_power(level) + to_power(noise) * (1 - to_power(-added)).clamp(min=0.0))


def _widened(sound: Tensor) -> Tensor:
    return dilate(sound[:, None], 1)[:, 0]
