"""The rotor detector and its parts."""

import numpy as np
import pytest
import torch
from support.rotors import clips_of, four_rotors
from support.sounds import RATE, hum

import rotorear
from rotorear.detectors.faults import with_faults
from rotorear.lines.sharp import CHANNELS, SPEEDS, SharpSpectra
from rotorear.metrics import roc_auc
from rotorear.runtime.randomness import seeded


def test_a_far_rotor_that_slows_is_heard():
    healthy = clips_of(map(four_rotors, range(40)))
    detector = rotorear.fit(healthy, detector="rotor", epochs=12, batch_size=32)
    faulty = np.arange(30) >= 15
    probes = [four_rotors(100 + n, 0.97 if bad else 1) for n, bad in enumerate(faulty)]
    assert roc_auc(faulty, np.asarray(rotorear.score(detector, clips_of(probes)))) > 0.97


def test_common_wander_hardly_blurs_the_lines():
    def height(wander, track):
        sharp = SharpSpectra(RATE, 0.64, track=track)
        audio = torch.from_numpy(np.stack([four_rotors(n, wander=wander) for n in range(4)]))
        return sharp(audio)[:, (sharp.hertz - 600).abs() < 20].amax(1).mean()

    assert height(0.008, track=True) > 0.8 * height(0, track=True)
    assert height(0.008, track=True) > 1.1 * height(0.008, track=False)


def test_a_burst_of_noise_does_not_hide_the_lines():
    sharp, sound = SharpSpectra(RATE, 0.64), four_rotors(0)
    burst = np.r_[np.random.RandomState(1).randn(RATE // 2), np.zeros(3 * RATE // 2)]
    clean, noisy = sharp(torch.tensor(np.stack([sound, sound + burst]), dtype=torch.float32))
    assert noisy.max() > 0.7 * clean.max()


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_the_stack_is_centred_on_the_rotor_though_an_engine_passes(rate):
    sounds = np.stack([hum(n, rate=rate) for n in range(7)])
    sounds[:2] += hum(9, shaft_hz=90, rate=rate) * 30
    sharp = SharpSpectra(rate, 0.64)
    spectra = sharp(torch.from_numpy(sounds))
    centre = sharp.blade_pass(spectra)
    assert sharp.hertz[centre].item() == pytest.approx(280, rel=0.01)
    stack = sharp.stack(spectra[2:], centre).mean(0)
    assert stack[:3].argmax(1).tolist() == pytest.approx([SPEEDS / 2] * 3, abs=3)
    assert stack[3:, 48:80].mean(1).tolist() == pytest.approx([1] * 4, abs=0.3)  # only floor


def test_a_made_up_fault_moves_one_rotor_and_unbalances_it_if_faster():
    stacks, faulty = torch.ones(400, CHANNELS, SPEEDS), torch.arange(400) < 200
    stacks[:, :3, 39:42], stacks[:, :3, 79:82] = torch.tensor([7, 12, 7]), 300
    usual = (torch.arange(SPEEDS) < 60).float().expand(400, -1)  # so the faint rotor is chosen
    with seeded(0, torch.device("cpu")):
        made = with_faults(stacks, usual, faulty)
    change = made[:, 0, :66].argmax(1) - 40
    assert change[~faulty].abs().max() <= 5
    assert change[faulty].abs().median() >= 9
    assert (made[:, 0].argmax(1) - 80).abs().max() <= 4
    unbalanced = made[:, 3:].amax((1, 2)) > 1.01
    assert unbalanced.tolist() == (faulty & (change > 0)).tolist()
