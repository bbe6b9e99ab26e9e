"""Faults planted in a recording."""

import numpy as np
import pytest
from support.flights import rotors
from support.sounds import RATE

from rotorear.simulator.planting import with_imbalance, with_slowed_rotor

SOUND = rotors(0, (100, 125), seconds=2)


def power_near(sound, hertz):
    spectrum = abs(np.fft.rfft(sound * np.hanning(len(sound)))) ** 2
    return spectrum[2 * hertz - 4 : 2 * hertz + 5].sum() / spectrum.sum()


def test_an_imbalance_adds_that_rotors_odd_orders_at_the_stated_level():
    [faulty] = with_imbalance(SOUND, RATE, 100, 2, [-20])
    assert (faulty - SOUND).std() == pytest.approx(0.1 * SOUND.std(), rel=0.01)
    assert power_near(faulty - SOUND, 100) + power_near(faulty - SOUND, 300) > 0.85


def test_a_slowed_rotor_moves_its_lines_and_leaves_the_others():
    [faulty] = with_slowed_rotor(SOUND, RATE, 100, 2, [10])
    assert power_near(faulty, 180) == pytest.approx(power_near(SOUND, 200), rel=0.1)
    assert power_near(faulty, 200) < 0.01 * power_near(SOUND, 200)
    assert power_near(faulty, 250) == pytest.approx(power_near(SOUND, 250), rel=0.1)
