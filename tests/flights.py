"""Small, seeded flights for the monitor's tests."""

import numpy as np
from sounds import RATE, hum


def flight(seed, seconds=20, **options):
    return np.concatenate([hum(100 * seed + n, **options) for n in range(seconds // 2)])


def motors_off(seconds):
    return 0.002 * np.random.default_rng(seconds).standard_normal(seconds * RATE, np.float32)


def whole(middle):
    """With the motors off, an idle, a take-off and a landing around it."""
    idle = 0.2 * hum(1, shaft_hz=70, seconds=8)
    ramp = 0.05 * np.sin(2 * np.pi * np.cumsum(np.linspace(140, 280, RATE)) / RATE)
    return np.concatenate([motors_off(11), idle, ramp, middle, ramp[::-1], motors_off(9)])
