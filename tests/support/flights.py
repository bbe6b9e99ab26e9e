"""Small, seeded flights for the monitor's tests."""

import functools
from dataclasses import replace

import numpy as np
import scipy.signal
import soxr

import rotorear
from rotorear.simulator.ambience import record_ambience
from rotorear.simulator.drone import MANOEUVRES, build_airframe, record_flight
from rotorear.simulator.signals import harmonics, turns
from support.sounds import RATE, hum


def flight(seed, seconds=20, **options):
    return np.concatenate([hum(100 * seed + n, **options) for n in range(seconds // 2)])


def motors_off(seconds):
    return 0.002 * np.random.default_rng(seconds).standard_normal(seconds * RATE, np.float32)


def whole(middle):
    """With the motors off, an idle, a take-off and a landing around it."""
    idle = 0.2 * hum(1, shaft_hz=70, seconds=8)
    ramp = 0.05 * np.sin(2 * np.pi * np.cumsum(np.linspace(140, 280, RATE)) / RATE)
    return np.concatenate([motors_off(11), idle, ramp, middle, ramp[::-1], motors_off(9)])


def rotors(seed, shaft_hz, levels_db=(0, -6, -12, -18), *, blades=2, seconds=8):
    """One rotor at each speed, with these levels at the blade-pass harmonics, over faint noise."""
    rng, amplitudes = np.random.default_rng(seed), np.zeros(blades * len(levels_db))
    amplitudes[blades - 1 :: blades] = 10 ** (np.array(levels_db) / 20)
    speeds = (np.full(seconds * RATE, hz * rng.normal(1, 0.001)) for hz in shaft_hz)
    sound = sum(harmonics(rng, turns(speed), amplitudes) for speed in speeds)
    return 0.02 * (sound + 0.2 * rng.standard_normal(len(sound), np.float32))


@functools.cache
def enrolled():
    recordings = [rotorear.Recording(whole(flight(n)), RATE, f"flight {n}") for n in range(4)]
    return rotorear.enroll(recordings)


def scan(monitor, samples, rate=RATE):
    return monitor.scan(rotorear.Recording(samples, rate))


def street(seconds, seed=0):
    white = np.random.default_rng(seed).standard_normal(round(seconds * RATE))
    return scipy.signal.lfilter([1], [1, -0.8], white)


def in_noise(sound, snr, noise=None):
    noise = street(len(sound) / RATE) if noise is None else noise[: len(sound)]
    return sound + noise * sound.std() / noise.std() * 10 ** (-snr / 20)


def at_speed(sound, speed):
    return soxr.resample(sound, RATE * speed, RATE)


def enroll(sounds, **options):
    return rotorear.enroll([rotorear.Recording(sound, RATE) for sound in sounds], **options)


@functools.cache
def simulated(even=False):
    """An enrolment on a simulated quadcopter, and a way to fly it: 14 s, in a site's noise or not.

    Its far rotors are 10-20 dB under the nearest or, if it is `even`, about as loud.
    """
    frame = build_airframe("A", np.random.default_rng(3))
    if even:
        blade_pass_db = frame.levels_db[:, :, 1:2]
        frame = replace(frame, levels_db=frame.levels_db - 0.8 * blade_pass_db)

    def fly(way, fault="N", seed=0, site=None):
        rng = np.random.default_rng(seed)
        sound = record_flight(frame, way, fault, 14 * RATE, rng).heard[0]
        return in_noise(sound, 0, record_ambience(site, rng)) if site else sound

    return enroll(fly(way, seed=n) for n, way in enumerate([*MANOEUVRES] * 2, 1)), fly
