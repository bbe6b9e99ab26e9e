"""The detector for one's own drone, whose speeds, load and surroundings change from day to day."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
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
from rotorear.lines.reflection import Reflection
from rotorear.lines.rotors import FAULTY_BALANCE, LOW_HARMONICS, RotorFinder
from rotorear.lines.symptoms import Hump, Imbalance, ShaftLines, faulty_probe
from rotorear.lines.tachometer import SHAFT_HZ, Tachometer
from rotorear.training import Checkpoints

PROPELLER_SYMPTOMS = ("imbalance", "shaft_lines", "off_speed", "hiss")
SYMPTOMS = (*PROPELLER_SYMPTOMS, "resonance", "rattle")  # the last two are of a bare motor
_EXAMPLES = 256
# Propellers put at least this much of the power in the blade-pass lines, and in the first alone.
_PROPELLER_SHARE, _FUNDAMENTAL_SHARE = 0.08, 0.005
_SPREAD = 0.2  # in a turn, the loudest rotor may lie this far from the cluster of the others
_NO_FIT_PERCENT = 2  # this far from every healthy pattern, a window's lines alone give its speed


@dataclass(frozen=True, kw_only=True)
class OrderDetectorConfig(OrderConfig, DetectorConfig):
    rpm: float = 0.0  # roughly; 0 finds it
    speed_range: float = 0.26  # around the enrolled speed, in natural log
    clarity_db: float = 8.5  # the rotors' lines must stand this high; noise alone does not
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
        self.require(0.001, 0.015, "order_step")
        self.require(5, SHAFT_HZ[0], "lowest_hz")
        self.require(3000, max(8000, self.sr / 2), "highest_hz")
        self.require(SHAFT_HZ[0] + 1, 800, "bass_hz")
        self.require(0.1, 2, "floor_width")
        self.require(0.03, 10, "fine_seconds", "steady_seconds")
        self.require(2 * self.steady_seconds + self.fine_seconds, 60, "window_seconds")
        self.require(0.05, 0.34, "speed_range")  # any wider, and an octave fits in
        self.require(1, 40, "clarity_db")
        self.require(0.01, 1000, "imbalance_db", "shaft_lines_db", "off_speed_percent")
        self.require(0.01, 1000, "hiss_db", "resonance_db", "rattle_db")
        self.require(0, 100, "off_speed_scatters")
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

    def __init__(self, settings: OrderDetectorConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        self.orders = orders = OrderSpectra(settings.sr, settings.window, settings)
        self.reflection: Reflection | None = Reflection(orders.hertz)
        self.tachometer = Tachometer(orders)
        self.finder = RotorFinder(orders)
        self.pattern = SpeedPattern(self.finder)
        self.imbalance, self.shaft_lines = Imbalance(orders), ShaftLines(orders)
        self.hiss, self.resonance = Hump(orders, 0.7), Hump(orders, 0)
        self.speed: Tensor = nn.Buffer(torch.zeros(()))  # the enrolled one, as a band
        self.propellers: Tensor = nn.Buffer(torch.zeros(()))  # 1 if blade-pass lines were heard
        self.envelope: Tensor = nn.Buffer(torch.zeros(()))
        self.crest: Tensor = nn.Buffer(torch.zeros(()))
        self.limits: Tensor = nn.Buffer(torch.zeros(()))  # of each symptom; infinite if unused
        self.harmonics: Tensor = nn.Buffer(torch.tensor(LOW_HARMONICS))  # where rotors are sought
        self.probe_symptoms: Tensor = nn.Buffer(torch.empty(0))  # of `faulty_probe`, when fitted

    @property
    def rpm(self) -> float | None:
        return 60 * float(self.orders.hertz_at(self.speed)) if self.propellers else None

    def front_end(self, audio: Tensor) -> Tensor:
        rows: Tensor = self.orders(audio)
        return rows

    def spectra(self, rows: Tensor) -> Spectra:
        return self.orders.unpack(rows, self.reflection)

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        rows, config = self.rows_of(clips), self.settings
        examples = torch.linspace(0, len(rows) - 1, min(len(rows), _EXAMPLES)).round().long()
        spectra = self.spectra(rows[examples].to(self.device))
        steady, clusters = spectra.steady, self._learn_speed(spectra)
        self.finder.learn(spectra.sharp, clusters)
        rotors = self.finder(spectra.sharp, clusters)
        scatter = self.pattern.learn(rotors)
        speeds = clusters if self.tachometer.uses_high_orders else self.pattern(rotors).speed
        self.speed = speeds.median().float()
        self.envelope, self.crest = self._envelope(steady).mean(0), spectra.crest.median()
        self.hiss.learn(steady)
        self.resonance.learn(steady)
        self.imbalance.learn(spectra.fine, steady, _halfway(clusters, speeds))
        self.shaft_lines.learn(spectra.fine, rotors)
        off_speed = max(config.off_speed_percent, config.off_speed_scatters * scatter)
        of_propellers = [config.imbalance_db, config.shaft_lines_db, off_speed, config.hiss_db]
        if self.propellers:
            limits = [*of_propellers, torch.inf, torch.inf]
        else:
            limits = [*(torch.inf for _ in of_propellers), config.resonance_db, config.rattle_db]
        self.limits = torch.tensor(limits, device=self.device)
        self.probe_symptoms = self._probe_symptoms()

    def restore(self, state: dict[str, Any]) -> None:
        """Also refuses a model whose symptoms come out otherwise than when it was fitted."""
        added_later = {"harmonics": torch.tensor(LOW_HARMONICS), "probe_symptoms": torch.empty(0)}
        super().restore(added_later | state)
        self._use_harmonics(self.harmonics.tolist())
        if not len(self.probe_symptoms):  # an earlier release, which cancelled no reflection
            self.reflection = None
            return
        # A pick among near ties may differ between devices, so one window may disagree.
        differs = ~self._probe_symptoms().isclose(self.probe_symptoms, rtol=0.01, atol=0.02)
        if differs.any(1).sum() > 1:
            raise ValueError("it measures other symptoms in the same sound")

    def probe_response(self, audio: Tensor) -> Tensor:
        return self.front_end(audio)  # `restore` checks the rest

    def score_windows(self, rows: Tensor, conditions: Sequence[Condition]) -> Tensor:
        figures = self.figures(self.spectra(rows))
        symptoms = torch.stack([figures[name] for name in SYMPTOMS], dim=1)
        # Among windows with no symptom at all, the less familiar one ranks higher.
        return (symptoms / self.limits).amax(1) + 0.01 * (1 - figures["envelope_similarity"])

    def figures(self, spectra: Spectra) -> dict[str, Tensor]:
        """(n,) of each symptom, the speed, and what tells running rotors from anything else."""
        steady, clusters = spectra.steady, self.track(spectra.steady)
        rotors = self.finder(spectra.sharp, clusters)
        match = self.pattern(rotors)
        # Noise hides the far rotors, but a healthy pattern that fits says where they are.
        by_lines = self.finder.likeliest_mean(rotors, FAULTY_BALANCE)
        speed = torch.where(match.off_speed < _NO_FIT_PERCENT, match.speed, by_lines)
        speed = clusters if self.tachometer.uses_high_orders else speed
        envelope = self._envelope(steady)
        energies = (envelope.square() + self.envelope.square()).sum(1)
        return {
            "imbalance": self.imbalance(spectra.fine, steady, _halfway(clusters, match.speed)),
            "shaft_lines": self.shaft_lines(spectra.fine, rotors),
            "off_speed": match.off_speed,
            "hiss": self.hiss(steady),
            "resonance": self.resonance(steady),
            "rattle": spectra.crest - self.crest,
            "rpm": 60 * self.orders.hertz_at(speed),
            "loudest_rpm": 60 * self.orders.hertz_at(rotors.loudest),
            "line_snr": self.tachometer.line_snr(steady, clusters) / self.settings.clarity_db,
            "envelope_similarity": 2 * (envelope @ self.envelope) / energies,
            "mains_share": self.tachometer.mains_share(spectra.fine),
            "level": spectra.loudness,
            "blade_pass_level": spectra.loudness + self._at_blade_pass(steady.level, clusters),
        }

    def profile(self, steady: Spectrum, rpm: Tensor) -> Tensor:
        """(n, pooled bands) dB: lines above the floor at the enrolled speed, or a motor's sound."""
        shift = (rpm / (60 * self.orders.hertz_at(self.speed))).log() / self.settings.order_step
        bands = torch.arange(len(self.orders.hertz), device=rpm.device)
        bands = (bands + shift.round().long()[:, None]).clamp(0, len(bands) - 1)
        whole = steady.level - steady.level.mean(1, True)
        return pooled(torch.where(self.propellers > 0, steady.prominence.gather(1, bands), whole))

    def track(self, steady: Spectrum) -> Tensor:
        reach = self.orders.span(self.settings.speed_range)
        return self.tachometer.track(steady, self.speed, reach)

    def _learn_speed(self, spectra: Spectra) -> Tensor:
        """Find the speed and whether there are propellers: by the low orders, else by the high."""
        config, steady = self.settings, spectra.steady
        for harmonics in (LOW_HARMONICS, (5, 7, 8, 11)):
            self._use_harmonics(harmonics)
            self.speed = self.tachometer.search(spectra)
            if config.rpm:
                self.speed.fill_(self.orders.band_of(config.rpm / 60))
            clusters = self.track(steady)
            clear = self.tachometer.line_snr(steady, clusters).median() >= config.clarity_db
            self.propellers = (clear & (bool(config.rpm) | self._is_loud(steady, clusters))).float()
            if self.propellers:
                break
        else:
            self._use_harmonics(LOW_HARMONICS)
        return clusters

    def _use_harmonics(self, harmonics: Sequence[int]) -> None:
        self.harmonics = self.harmonics.new_tensor(harmonics)
        self.finder.harmonics = [self.settings.blades * h for h in harmonics]
        self.tachometer.use_high_orders(tuple(harmonics) != LOW_HARMONICS)

    def _is_loud(self, steady: Spectrum, clusters: Tensor) -> Tensor:
        """Whether the blade-pass lines are as loud as a propeller's, or may be under the noise."""
        if self.tachometer.uses_high_orders:
            lines = self.orders.around(steady.level, clusters, self.finder.harmonics, 1)
            return (self._at_blade_pass(steady.floor, clusters) - lines.amax((1, 2))).median() > 0
        power = to_power(steady.level) * self.orders.hertz
        lines = (power - 2 * to_power(steady.floor) * self.orders.hertz).clamp(min=0.0)
        lines = self.orders.around(
            lines, clusters, self.finder.harmonics, self.orders.span(_SPREAD)
        )
        shares = (lines.sum(2) / power.sum(1, True)).median(0).values
        return (shares.sum() >= _PROPELLER_SHARE) & (shares[0] >= _FUNDAMENTAL_SHARE)

    def _probe_symptoms(self) -> Tensor:
        shaft_hz = float(self.orders.hertz_at(self.speed))
        audio = faulty_probe(shaft_hz, self.settings.sr, self.settings.window).to(self.device)
        figures = self.figures(self.spectra(self.front_end(audio)))
        return torch.stack([figures[name] for name in (*SYMPTOMS, "rpm", "line_snr")], dim=1)

    def _envelope(self, steady: Spectrum) -> Tensor:
        """The broad shape of the spectrum above the room's rumble."""
        power = to_power(steady.level[:, None, self.orders.band_of(250) :])
        bands = to_db(F.avg_pool1d(power, self.orders.span(0.16))[:, 0])
        return bands - bands.mean(1, True)

    def _at_blade_pass(self, values: Tensor, clusters: Tensor) -> Tensor:
        """(n,): the highest value near the blade-pass frequency."""
        reach = self.orders.span(_SPREAD)
        return self.orders.around(values, clusters, [self.settings.blades], reach).amax((1, 2))


def _halfway(clusters: Tensor, speed: Tensor) -> Tensor:
    """Noise can mislead the mean speed, and a near rotor draws the cluster to itself."""
    return ((clusters + speed) / 2).round().long()
