"""Made-up sounds that train as background, so that an unknown sound raises no alarm.

This is outlier exposure with nothing to download. Each decoy is a random source (a voice, noise,
clicks, or a real background at another speed) in a random resonant body and room.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from rotorear.classify.features import RATE, SAMPLES, SECONDS

BATCH = 24  # decoys from one call of `make_decoys`


def make_decoys(backgrounds: Tensor) -> Tensor:
    """(BATCH, samples) of unit power, a third of them from these (n, samples) windows."""
    voices = _voice(8) + _voice(8) * _chance(8, 0.3) * _uniform(8, 0, 1)
    voices += _noise(8) * _log_uniform(8, 0.03, 2)
    clicks = _noise(2) * (torch.rand(2, SAMPLES) < _log_uniform(2, 1, 400) / RATE)
    noises = _resonate(_noise(6) * _envelope(6), ringing=0.6)
    made = torch.cat([_resonate(voices * _envelope(8), 0.4), noises, _resonate(clicks, 0.9)])
    made += noises[torch.randint(6, (16,))] * _log_uniform(16, 0.005, 1)
    real = _change_speed(backgrounds[torch.randint(len(backgrounds), (8,))].float())
    return _unit_power(torch.cat([made, real[:4], _resonate(real[4:], 0.3)]))


def _uniform(n: int, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(n, 1)


def _log_uniform(n: int, low: float, high: float) -> Tensor:
    return _uniform(n, math.log(low), math.log(high)).exp()


def _chance(n: int, probability: float) -> Tensor:
    return torch.rand(n, 1) < probability


def _unit_power(signals: Tensor) -> Tensor:
    return signals / (signals.square().mean(1, keepdim=True).sqrt() + 1e-9)


def _noise(n: int) -> Tensor:
    return torch.randn(n, SAMPLES)


def _stretch(curves: Tensor, size: int) -> Tensor:
    return F.interpolate(curves[:, None], size, mode="linear", align_corners=True)[:, 0]


def _random_lfo(n: int, slowest_hz: float, fastest_hz: float) -> Tensor:
    """Random curves of unit variance, each low-passed at a frequency in this range."""
    hertz = torch.arange(257) / SECONDS
    gain = (hertz > 0) / (1 + (hertz / _log_uniform(n, slowest_hz, fastest_hz)) ** 3)
    return _stretch(
        _unit_power(torch.fft.irfft(torch.randn(n, 257, dtype=torch.cfloat) * gain)), SAMPLES
    )


def _voice(n: int) -> Tensor:
    """Pulse trains with glide and vibrato, and all their harmonics up to the Nyquist frequency."""
    glide = _random_lfo(n, 0.3, 3) * _log_uniform(n, 0.002, 0.25)
    vibrato = _random_lfo(n, 4, 60) * _log_uniform(n, 0.001, 0.05)
    pitch = _log_uniform(n, 100, 1300) * (glide + vibrato).exp()
    half_phase = math.pi * (pitch / RATE).cumsum(1).frac().clamp(1e-4, 1 - 1e-4)
    harmonics = (RATE / 2 / pitch).floor()
    return _unit_power(((2 * harmonics + 1) * half_phase).sin() / half_phase.sin() - 1)


def _envelope(n: int) -> Tensor:
    """Gains over time: each swells and fades, and some also pause."""
    swell = (_random_lfo(n, 0.3, 12) * _log_uniform(n, 0.03, 1)).exp()
    gate = (4 * (_random_lfo(n, 0.3, 4) + _uniform(n, -0.7, 1))).clamp(0, 1)
    return swell * torch.where(_chance(n, 0.45), gate, 1)


def _change_speed(windows: Tensor) -> Tensor:
    """Looped, and 1.3 to 3 times slower or faster: a baby becomes a cow, and rain a waterfall."""
    n = len(windows)
    speed = _log_uniform(n, 1.3, 3) ** torch.where(_chance(n, 0.7), -1, 1)
    at = (_uniform(n, 0, SAMPLES) + speed * torch.arange(SAMPLES)) % (SAMPLES - 1)
    return torch.lerp(windows.gather(1, at.long()), windows.gather(1, at.long() + 1), at.frac())


def _resonate(signals: Tensor, ringing: float) -> Tensor:
    """A random equaliser and room. A share `ringing` also get ten resonances, broad or sharp."""
    n, hertz = len(signals), torch.arange(SAMPLES // 2 + 1) / SECONDS
    knots_db = torch.randn(n, 8) * _uniform(n, 2, 9) + _uniform(n, -25, 8) * torch.linspace(0, 1, 8)
    warped = torch.log1p(hertz / 300)
    equaliser = 10 ** (_stretch(knots_db, 512) / 20)[:, (511 * warped / warped[-1]).long()]

    real, imaginary = torch.ones(n, len(hertz)), torch.zeros(n, len(hertz))
    rings, typical_q = _chance(n, ringing), _log_uniform(n, 2, 1500)
    for _ in range(10):
        q = typical_q * _log_uniform(n, 0.5, 2)
        detuning = 2 * q * (hertz / _log_uniform(n, 150, 5500) - 1)
        response = rings * _uniform(n, 0, 3) * q.sqrt() / (1 + detuning**2)
        real += response
        imaginary -= response * detuning

    decay = torch.arange(SAMPLES) / RATE / _log_uniform(n, 0.01, 0.5)
    tail = _unit_power(_noise(n) * (-decay.clamp(max=30)).exp()) / math.sqrt(SAMPLES)
    room = 1 + torch.fft.rfft(tail * _log_uniform(n, 0.1, 2))
    body = torch.complex(real * equaliser, imaginary * equaliser)
    return _unit_power(torch.fft.irfft(torch.fft.rfft(signals) * body * room))
