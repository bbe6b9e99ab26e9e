"""The rotor detector's parts, and its weight in the ensemble."""

import numpy as np
import pytest
import torch
from support.sounds import RATE, hum

import rotorear
from rotorear.detectors.faults import with_faults
from rotorear.lines.sharp import CHANNELS, SPEEDS, SharpSpectra
from rotorear.metrics import roc_auc
from rotorear.runtime.randomness import seeded

TIME = np.arange(2 * RATE) / RATE


def four_rotors(seed, far_speed=1.0, noise=0.3):
    """Rotors that wander together. The third, 15 dB below the nearest, runs at `far_speed`."""
    rng = np.random.RandomState(seed)
    wander = 1 + 0.008 * np.sin(2 * np.pi * (0.4 * TIME + rng.rand()))
    sound = noise * rng.randn(len(TIME))
    for hertz, level in ((300, 1), (270, 0.2), (286 * far_speed, 0.18), (324, 0.25)):
        turns = np.cumsum(hertz * (1 + 0.002 * rng.randn()) * wander) / RATE + rng.rand()
        sound += level * (np.sin(2 * np.pi * turns) + 0.3 * np.sin(4 * np.pi * turns))
    return (0.05 * sound).astype(np.float32)


def recordings(sounds):
    return [rotorear.Recording(sound, RATE, str(n)) for n, sound in enumerate(sounds)]


def test_a_far_rotor_that_slows_is_heard():
    healthy = recordings(map(four_rotors, range(40)))
    detector = rotorear.fit(healthy, detector="rotor", epochs=12, batch_size=32)
    faulty = np.arange(30) >= 15
    probes = [four_rotors(100 + n, 0.97 if bad else 1) for n, bad in enumerate(faulty)]
    assert roc_auc(faulty, np.asarray(rotorear.score(detector, recordings(probes)))) > 0.97


def test_common_wander_does_not_blur_the_lines(monkeypatch):
    sharp, audio = SharpSpectra(RATE, 0.64), torch.from_numpy(four_rotors(0))[None]
    second_harmonic = (sharp.hertz - 600).abs() < 20
    aligned = sharp(audio)[0, second_harmonic].max()
    monkeypatch.setattr(sharp, "_aligned", lambda frames: frames)
    assert aligned > 1.3 * sharp(audio)[0, second_harmonic].max()


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_the_stack_is_centred_on_the_rotor_though_an_engine_passes(rate):
    sounds = np.stack([hum(n, rate=rate) for n in range(7)])
    sounds[:2] += hum(9, shaft_hz=90, rate=rate) * 30
    sharp = SharpSpectra(rate, 0.64)
    spectra = sharp(torch.from_numpy(sounds))
    centre = sharp.blade_pass(spectra)
    assert sharp.hertz[centre] == pytest.approx(280, rel=0.01)
    stack = sharp.stack(spectra[2:], centre).mean(0)
    assert stack[:3].argmax(1).tolist() == pytest.approx([SPEEDS / 2] * 3, abs=3)
    assert stack[3:, 48:80].mean(1).tolist() == pytest.approx([1] * 4, abs=0.3)  # only floor


def test_a_made_up_fault_moves_one_rotor_and_may_unbalance_it():
    stacks, faulty = torch.ones(400, CHANNELS, SPEEDS), torch.arange(400) < 200
    stacks[:, :3, 39:42], stacks[:, :3, 79:82] = 10, 300
    with seeded(0, torch.device("cpu")):
        made = with_faults(stacks, torch.full((400,), 40), faulty)
    change = made[:, 0, :66].argmax(1) - 40
    assert change[~faulty].abs().max() <= 5
    assert change[faulty].abs().median() >= 9
    assert (made[:, 0].argmax(1) - 80).abs().max() <= 4
    unbalanced = made[:, 3:].amax((1, 2)) > 1.01
    assert 0.6 < unbalanced[faulty & (change > 0)].float().mean() < 1
    assert not unbalanced[~faulty | (change < 0)].any()


def test_the_training_clips_decide_how_much_the_rotor_networks_count():
    def shares(noise):
        healthy = recordings(four_rotors(n, noise=noise) for n in range(6))
        ensemble = rotorear.fit(healthy, networks=1, rotor_networks=1, epochs=1, batch_size=4)
        return ensemble.combine(torch.tensor([[0, 0, 0, 1.0], [0, 0, 0, 99]]), 0).tolist()

    assert shares(0.3) == pytest.approx([3 / 6, 5 * 3 / 6])
    assert shares(15)[0] == pytest.approx(0.15 / 3.15)
