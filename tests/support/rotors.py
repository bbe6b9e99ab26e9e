"""The sound of a quadcopter, with control over each rotor's speed."""

import numpy as np

import rotorear
from support.sounds import RATE

TIME = np.arange(2 * RATE) / RATE


def four_rotors(seed, far_speed=1.0, *, noise=0.3, wander=0.008, manoeuvres=0.0):
    """Rotors that `wander` together, and each on its own by `manoeuvres`, as fractions of speed.

    The third, 15 dB below the nearest, runs at `far_speed`.
    """
    rng = np.random.RandomState(seed)
    common = 1 + wander * np.sin(2 * np.pi * (0.4 * TIME + rng.rand()))
    sound = noise * rng.randn(len(TIME))
    for hertz, level in ((300, 1), (270, 0.2), (286 * far_speed, 0.18), (324, 0.25)):
        swings = sum(np.sin(2 * np.pi * (rate * TIME + rng.rand())) for rate in (0.7, 1.9, 3.1))
        speed = hertz * (1 + 0.002 * rng.randn() + manoeuvres * swings) * common
        turns = np.cumsum(speed) / RATE + rng.rand()
        sound += level * (np.sin(2 * np.pi * turns) + 0.3 * np.sin(4 * np.pi * turns))
    return (0.05 * sound).astype(np.float32)


def clips_of(sounds, drone="A", direction="Back"):
    return [
        rotorear.Clip(f"{drone}{direction}{n}", rotorear.Recording(sound, RATE), drone, direction)
        for n, sound in enumerate(sounds)
    ]
