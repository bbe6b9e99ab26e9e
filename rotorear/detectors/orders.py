"""The detector for one's own drone, whose speeds, load and surroundings change from day to day."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rotorear.clips import Clips, Condition
from rotorear.detectors.base import Detector
from rotorear.detectors.config import DetectorConfig
from rotorear.lines.orders import (
    OrderConfig,
    OrderSpectra,
    Spectra,
    Spectrum,
    pooled,
    to_db,
    to_power,
)
from rotorear.lines.patterns import SpeedPattern
from rotorear.lines.rotors import FAULTY_BALANCE, RotorFinder, Rotors
from rotorear.lines.symptoms import Hump, Imbalance, ShaftLines
from rotorear.lines.tachometer import SHAFT_HZ, Tachometer
from rotorear.training import Checkpoints

SYMPTOMS = ("imbalance", "shaft_lines", "off_speed", "hiss", "resonance", "rattle")
_OF_PROPELLERS = (True, True, True, True, False, False)  # the others are of a bare motor
_EXAMPLES = 256
# Propellers put at least this much of the power in the blade-pass lines, and in the first alone.
_PROPELLER_SHARE, _FUNDAMENTAL_SHARE = 0.08, 0.005
_OTHER_SOUND_DB = 9  # the low orders' share of the power may fall this far
_STRANGER_DB = 16  # a line this much higher than the drone's would be is a siren's or another's
_SPREAD = 0.2  # in a turn, the loudest rotor may lie this far from the cluster of the others
_NO_FIT_PERCENT = 2  # this far from every healthy pattern, a window's lines alone give its speed
_MAINS_HZ = (50, 60)


@dataclass(frozen=True, kw_only=True)
class OrderDetectorConfig(OrderConfig, DetectorConfig):
    rpm: float = 0.0  # roughly, for a drone that is heard an octave out; 0 finds it
    speed_range: float = 0.26  # around the enrolled speed, in natural log
    clarity_db: float = 8.5  # noise alone stays below it
    # The smallest effects that count as a fault.
    imbalance_db: float = 4.5
    shaft_lines_db: float = 2.0
    off_speed_percent: float = 1.4
    hiss_db: float = 10.0
    resonance_db: float = 4.0
    rattle_db: float = 0.35
    off_speed_scatters: float = 2.3  # times the distance between healthy patterns, if that is more

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(2, 8, "blades")
        self.require(2 * self.steady_seconds + self.fine_seconds, 60, "window_seconds")
        self.require(0.05, 0.34, "speed_range")  # any wider, and an octave fits in
        if self.rpm:
            self.require(60 * SHAFT_HZ[0], 60 * SHAFT_HZ[1], "rpm")


class OrderDetector(Detector):
    """Measures, in shaft orders, what each kind of fault adds to the healthy sound.

    An acoustic tachometer finds the rotors' common speed, which is taken out. The symptoms are
    lines between the blade-pass harmonics, a pattern of speeds that no healthy clip had, and a
    hump of broadband noise. A motor without blade-pass lines is judged by resonances and by
    rattle instead. The score is the largest symptom, in units of the smallest one that matters.
    """

    settings: OrderDetectorConfig
    speed: Tensor  # the enrolled one, as a band
    propellers: Tensor  # 1 if blade-pass lines were heard, else 0
    share: Tensor  # dB of the power that is in the lines of the low orders
    overtone: Tensor  # dB of the second blade-pass harmonic, against the first
    lines: Tensor  # the mean profile, scaled so that nine enrolled windows in ten resemble it by 1
    envelope: Tensor
    crest: Tensor
    limits: Tensor  # (symptoms,), infinite for those that do not apply
    _mains: Tensor

    def __init__(self, settings: OrderDetectorConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        self.orders = orders = OrderSpectra(settings.sr, settings.window, settings)
        self.tachometer = Tachometer(orders)
        self.finder = RotorFinder(orders)
        self.pattern = SpeedPattern(self.finder)
        self.imbalance, self.shaft_lines = Imbalance(orders), ShaftLines(orders)
        self.hiss, self.resonance = Hump(orders, 0.7), Hump(orders, 0)
        learnt = "speed", "propellers", "share", "overtone", "lines", "envelope", "crest", "limits"
        for name in learnt:
            self.register_buffer(name, torch.zeros(()))
        hertz = orders.hertz
        off = [
            (hertz - (hertz / mains).round().clamp(min=1.0) * mains).abs() for mains in _MAINS_HZ
        ]
        hum = [distance < (settings.order_step * hertz).clamp(min=1.2) for distance in off]
        shares = torch.stack([*hum, hertz > 0], dim=1) * (hertz * (hertz < 760))[:, None]
        self.register_buffer("_mains", shares, persistent=False)

    def front_end(self, audio: Tensor) -> Tensor:
        rows: Tensor = self.orders(audio)
        return rows

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        rows, config = self.rows_of(clips), self.settings
        some = torch.linspace(0, len(rows) - 1, min(len(rows), _EXAMPLES)).round().long()
        spectra = self.orders.unpack(rows[some].to(self.device))
        fine, steady = spectra.fine, spectra.steady
        cluster = self._learn_rotors(steady)
        self.finder.learn(spectra.sharp, cluster)
        rotors = self.finder(spectra.sharp, cluster)
        scatter = self.pattern.learn(rotors)
        speeds = self.pattern(rotors).speed
        self.speed = speeds.median()
        self.envelope, self.crest = self._envelope(steady).mean(0), spectra.crest.median()
        lines = self._lines(steady, 60 * self.orders.hertz_at(speeds))
        self.lines = lines.mean(0) / (lines @ lines.mean(0)).quantile(0.1).clamp(min=1e-6)
        self.hiss.learn(steady)
        self.resonance.learn(steady)
        self.imbalance.learn(spectra, _between(cluster, speeds))
        self.shaft_lines.learn(fine, rotors)
        sizes = [
            *(config.imbalance_db, config.shaft_lines_db),
            max(config.off_speed_percent, config.off_speed_scatters * scatter),
            *(config.hiss_db, config.resonance_db, config.rattle_db),
        ]
        applies = [own == bool(self.propellers) for own in _OF_PROPELLERS]
        limits = [size if own else torch.inf for size, own in zip(sizes, applies, strict=True)]
        self.limits = torch.tensor(limits, device=self.device)

    def _learn_rotors(self, steady: Spectrum) -> Tensor:
        """Find the speed with no prior, and whether there are propellers. Gives the clusters."""
        config, tachometer = self.settings, self.tachometer
        salience = F.normalize(tachometer.salience(steady), p=float("inf")).mean(0)
        self.speed = tachometer.speeds[salience.argmax()].float()
        if config.rpm:
            self.speed.fill_(self.orders.offset(config.rpm / 60 / config.lowest_hz))
        elif self.orders.hertz_at(self.speed) > 2 * SHAFT_HZ[0]:
            doubled = tachometer.is_second_harmonic(steady, self._track(steady)).float().mean()
            self.speed -= self.orders.offset(2) * (doubled > 0.5)
        cluster = self._track(steady)
        harmonics = [config.blades * h for h in range(1, 5)]
        shares = self._shares(steady, cluster, harmonics).median(0).values
        loud = (shares.sum() >= _PROPELLER_SHARE) & (shares[0] >= _FUNDAMENTAL_SHARE)
        self.share = self._low_share(steady, cluster).median()
        self.overtone = self._peaks(steady.level, cluster).diff(dim=1).median()
        clear = self._clarity(steady, cluster).median() >= 1
        self.propellers = (clear & (loud | bool(config.rpm))).float()
        return cluster

    def score_windows(self, rows: Tensor, conditions: Sequence[Condition]) -> Tensor:
        figures = self.figures(self.orders.unpack(rows))
        symptoms = torch.stack([figures[name] for name in SYMPTOMS], dim=1)
        # Among windows with no symptom at all, the less familiar one ranks higher.
        return (symptoms / self.limits).amax(1) + 0.01 * (1 - figures["likeness"])

    def figures(self, spectra: Spectra) -> dict[str, Tensor]:
        """(n,) of each symptom, the speed, and what tells running rotors from anything else."""
        fine, steady, tachometer = spectra.fine, spectra.steady, self.tachometer
        cluster, anywhere = self._track(steady), tachometer.salience(steady).argmax(1)
        anywhere = tachometer.speeds[anywhere]
        clarity, peak = self._clarity(steady, cluster), self._peaks(steady.level, cluster)[:, 0]
        faster = (anywhere > cluster + self.orders.span(2 * _SPREAD)) & (
            self._peaks(steady.level, anywhere)[:, 0] > peak + _STRANGER_DB
        )
        clear = tachometer.clarity(steady, anywhere) >= 1.5 * self.settings.clarity_db
        foreign = clear & (faster | (clarity < 1))
        rotors = self.finder(spectra.sharp, torch.where(foreign, anywhere, cluster))
        match, picked = self.pattern(rotors), self._mean_speed(rotors)
        # Noise hides the far rotors, but a healthy pattern says where they are.
        fits = ~foreign & (match.off_speed < _NO_FIT_PERCENT)
        rpm = 60 * self.orders.hertz_at(torch.where(fits, match.speed, picked))
        hum, envelope = to_power(fine.level) @ self._mains, self._envelope(steady)
        return {
            "imbalance": self.imbalance(spectra, _between(cluster, match.speed)),
            "shaft_lines": self.shaft_lines(fine, rotors),
            "off_speed": match.off_speed,
            "hiss": self.hiss(steady),
            "resonance": self.resonance(steady),
            "rattle": spectra.crest - self.crest,
            "rpm": rpm,
            "loudest_rpm": 60 * self.orders.hertz_at(rotors.loudest),
            "foreign": foreign.float(),
            "clarity": clarity * ~foreign,
            "resemblance": self._lines(steady, rpm) @ self.lines,
            "likeness": 2
            * (envelope @ self.envelope)
            / (envelope.square() + self.envelope.square()).sum(1),
            "mains": hum[:, :2].amax(1) / hum[:, 2],
            "level": spectra.loudness,
            "peak": spectra.loudness + peak,
        }

    def profile(self, steady: Spectrum, rpm: Tensor) -> Tensor:
        """(n, pooled bands) dB: lines above the floor at the enrolled speed, or a motor's sound."""
        shift = (rpm / (60 * self.orders.hertz_at(self.speed))).log() / self.settings.order_step
        bands = torch.arange(len(self.orders.hertz), device=rpm.device)
        bands = (bands + shift.round().long()[:, None]).clamp(0, len(bands) - 1)
        whole = steady.level - steady.level.mean(1, True)
        return pooled(torch.where(self.propellers > 0, steady.prominence.gather(1, bands), whole))

    def probe_response(self, audio: Tensor) -> Tensor:
        return self.front_end(audio)  # a pick among near ties may differ between devices

    def _mean_speed(self, rotors: Rotors) -> Tensor:
        means, chances = self.finder.means(rotors, FAULTY_BALANCE)
        return rotors.loudest + means.gather(1, chances.argmax(1, True))[:, 0]

    def _track(self, steady: Spectrum) -> Tensor:
        reach = self.orders.span(self.settings.speed_range)
        return self.tachometer.track(steady, self.speed, reach)

    def _lines(self, steady: Spectrum, rpm: Tensor) -> Tensor:
        """The shape of the profile. An imbalance or a rumble would rule it below the blade-pass."""
        hertz = pooled(self.orders.hertz[None]) / self.orders.hertz_at(self.speed)
        above = (hertz > self.settings.blades - 0.5).float()
        profile = self.profile(steady, rpm) * above
        return F.normalize(profile - above * profile.sum(1, True) / above.sum())

    def _envelope(self, steady: Spectrum) -> Tensor:
        """The broad shape of the spectrum above the room's rumble."""
        first = self.orders.offset(250 / self.settings.lowest_hz)
        power = to_power(steady.level[:, None, first:])
        bands = to_db(F.avg_pool1d(power, self.orders.span(0.16))[:, 0])
        return bands - bands.mean(1, True)

    def _clarity(self, steady: Spectrum, cluster: Tensor) -> Tensor:
        """From 1 up, this drone's rotors are heard. Two lines are needed, unless the floor would
        hide its second; and they must not be a mere trace beside a siren or a machine."""
        clarity = self.tachometer.clarity(steady, cluster)
        level, floor = (self._peaks(values, cluster) for values in steady)
        alone = level[:, 0] + self.overtone < floor[:, 1] + 6
        clarity = torch.maximum(clarity, alone * (level[:, 0] - floor[:, 0]) / 2)
        matter = self._low_share(steady, cluster) > self.share - _OTHER_SOUND_DB
        matter &= level[:, 1] - level[:, 0] < self.overtone + _STRANGER_DB
        return clarity * matter / self.settings.clarity_db

    def _peaks(self, values: Tensor, cluster: Tensor) -> Tensor:
        """(n, 2): the highest values near the first two blade-pass harmonics."""
        orders = [self.settings.blades, 2 * self.settings.blades]
        return self.orders.around(values, cluster, orders, self.orders.span(_SPREAD)).amax(2)

    def _low_share(self, steady: Spectrum, cluster: Tensor) -> Tensor:
        """dB. A siren may fill the upper two orders, so they count only beside the lower two."""
        blades = self.settings.blades
        shares = self._shares(steady, cluster, [1, blades, blades + 1, 2 * blades])
        lower, upper = shares[:, :2].sum(1), shares[:, 2:].sum(1)
        return to_db(lower + torch.minimum(upper, 3 * lower))

    def _shares(self, steady: Spectrum, cluster: Tensor, orders: Sequence[int]) -> Tensor:
        """(n, orders): the shares of the power that are in these orders' lines."""
        total = to_power(steady.level) * self.orders.hertz
        lines = (total - 2 * to_power(steady.floor) * self.orders.hertz).clamp(min=0.0)
        own = self.orders.around(lines, cluster, orders, self.orders.span(_SPREAD))
        return own.sum(2) / total.sum(1, True)


def _between(cluster: Tensor, speed: Tensor) -> Tensor:
    """Noise can mislead the mean speed, and a near rotor draws the cluster to itself."""
    return ((cluster + speed) / 2).round().long()
