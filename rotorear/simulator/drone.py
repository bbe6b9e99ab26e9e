"""What two microphones on a quadcopter hear.

Speeds and levels follow three real clips of drone A (Yi, Choi and Lee, ICSV29, 2023): blade-pass
lines at 267-327 Hz, the nearest rotor's 10-20 dB above the rest; overtones about 10, 22 and 30 dB
down; a flat floor 48 dB under the peak in 2 Hz bins; half-order lines from a cut propeller.
"""

from dataclasses import dataclass

import numpy as np

from rotorear.simulator.signals import (
    Curve,
    Signal,
    coloured,
    from_db,
    harmonics,
    turns,
    wander,
)

_HOVER_SHAFT_HZ = {"A": 147.0, "B": 168.0, "C": 128.0}
_HIGHEST_HZ = 7500  # short of aliasing, however a rotor wanders

# The rotors are front left, front right, rear right, rear left. Neighbours counter-rotate.
_PITCH = np.array([-1, -1, 1, 1])
_ROLL = np.array([1, -1, -1, 1])
_YAW = np.array([1, -1, 1, -1])
MANOEUVRES = {
    "Front": 0.045 * _PITCH,
    "Back": -0.045 * _PITCH,
    "Right": 0.04 * _ROLL,
    "Left": -0.04 * _ROLL,
    "Clockwise": 0.06 * _YAW,
    "CounterClockwise": -0.06 * _YAW,
}
_NEAREST_ROTOR = (0, 2)  # to each microphone


@dataclass(frozen=True)
class Difficulty:
    """How steady the rotors are, and how plainly a fault shows. Speeds change by shares of 1."""

    blade_pass_db: tuple[float, ...]  # with two blades, these are the shaft's even orders
    common_wander: float  # of all rotors together, as the controller holds the height
    attitude_wander: float  # for each of pitch, roll and yaw
    wander_seconds: float
    cut_speed_up: tuple[float, float]  # the least, and what the worst fault adds to it
    motor_slow_down: tuple[float, float]
    motor_reaction: tuple[float, float, float]  # the next three rotors' share of that change
    motor_hunting: float  # a factor on the faulty rotor's flutter


NORMAL = Difficulty(
    blade_pass_db=(0, -10, -22, -30, *np.linspace(-33, -50, 12)),
    common_wander=0.003,
    attitude_wander=0.003,
    wander_seconds=1.5,
    cut_speed_up=(0.025, 0.025),
    motor_slow_down=(0.03, 0.04),
    # The diagonal partner slows too, to keep the drone level; the other pair makes up the thrust.
    motor_reaction=(0.6, -0.5, 0.6),
    motor_hunting=1.5,
)
HARD = Difficulty(
    blade_pass_db=(0, -10, -22, -29, *np.linspace(-30, -35, 24)),  # to 7 kHz, as in the real clips
    common_wander=0.006,
    attitude_wander=0.0025,
    wander_seconds=1.0,
    cut_speed_up=(0.025, 0.02),
    motor_slow_down=(0.025, 0.02),
    motor_reaction=(0, 0, 0),
    motor_hunting=1,
)


@dataclass(frozen=True)
class Airframe:
    difficulty: Difficulty
    shaft_hz: Curve  # (rotor,), in a hover
    levels_db: Curve  # (microphone, rotor, order)
    resonances: Curve  # (microphone, knot): the frame's colouring of the flow noise, in dB
    severity: Curve  # (fault kind, rotor), from 0 to 1


@dataclass(frozen=True)
class Flight:
    heard: list[Signal]  # by each microphone
    shaft_hz: Signal  # the rotors' mean, at each sample


def build_airframe(
    drone: str, rng: np.random.Generator, difficulty: Difficulty = NORMAL
) -> Airframe:
    orders = 2 * len(difficulty.blade_pass_db)
    distance_db = -rng.uniform(10, 20, (2, 4, 1))
    distance_db[[0, 1], _NEAREST_ROTOR] = 0
    orders_db = np.empty(orders)
    orders_db[1::2] = difficulty.blade_pass_db
    orders_db[0::2] = np.linspace(-36, -56, orders // 2)  # no propeller is perfectly balanced
    return Airframe(
        difficulty,
        shaft_hz=_HOVER_SHAFT_HZ[drone] * (1 + rng.permutation(np.linspace(-0.04, 0.04, 4))),
        levels_db=distance_db + orders_db + rng.normal(0, 1.5, (2, 4, orders)),
        resonances=rng.normal(0, 1.2, (2, 24)),
        severity=rng.random((2, 4)),
    )


def record_flight(
    frame: Airframe, direction: str, fault: str, samples: int, rng: np.random.Generator
) -> Flight:
    """`fault` is N, or MF or PC with the rotor's number."""
    difficulty = frame.difficulty
    shaft_hz = frame.shaft_hz * (1 + MANOEUVRES[direction] + rng.normal(0, 0.002, 4))
    unsteadiness = np.full(4, 0.003)
    levels_db = frame.levels_db.copy()
    flow_db = 0.0
    if fault != "N":
        rotor = int(fault[2]) - 1
        severity = frame.severity[int(fault[:2] == "PC"), rotor]
        if fault[:2] == "PC":
            # Less blade gives less thrust, so the rotor is driven faster; the imbalance shakes the
            # whole frame once a turn, and the blunt tip sheds more turbulence.
            least, more = difficulty.cut_speed_up
            shaft_hz[rotor] *= 1 + least + more * severity
            odd = len(difficulty.blade_pass_db)
            imbalance_db = -22 - np.arange(odd) * (22 / 15) + rng.normal(0, 2, (2, odd))
            through_frame = levels_db[:, rotor, 1:2] / 3
            levels_db[:, rotor, 0::2] = imbalance_db + through_frame + 4 * severity
            flow_db = 0.5 + severity
        else:
            # Friction slows the rotor, and may make it hunt.
            least, more = difficulty.motor_slow_down
            drop = least + more * severity
            shaft_hz *= 1 + drop * np.roll([-1, *difficulty.motor_reaction], rotor)
            unsteadiness[rotor] *= difficulty.motor_hunting
    # The controller corrects height and attitude slowly; each motor also flutters on its own.
    attitude = difficulty.attitude_wander * np.stack([_PITCH, _ROLL, _YAW], axis=1)
    axes = np.c_[np.full(4, difficulty.common_wander), attitude].astype(np.float32)
    corrections = axes @ np.stack([wander(rng, samples, difficulty.wander_seconds) for _ in axes])
    heard = [_flow_noise(frame.resonances[mic], flow_db, samples, rng) for mic in range(2)]
    speeds = []
    for rotor in range(4):
        flutter = np.float32(unsteadiness[rotor]) * wander(rng, samples, 0.15)
        speeds.append(np.float32(shaft_hz[rotor]) * (1 + corrections[rotor] + flutter))
        phase = turns(speeds[-1])
        gusts = 1 + np.float32(0.12) * wander(rng, samples, 0.1)
        amplitudes = from_db(levels_db[:, rotor, : int(_HIGHEST_HZ / shaft_hz[rotor])])
        for mic in range(2):
            heard[mic] += gusts * harmonics(rng, phase, amplitudes[mic])
    return Flight(heard, np.mean(speeds, axis=0))


def _flow_noise(
    resonances: Curve, extra_db: float, samples: int, rng: np.random.Generator
) -> Signal:
    def gain(hertz: Curve) -> Curve:
        colour = np.interp(hertz, np.linspace(0, 8000, len(resonances)), resonances)
        buffeting = np.interp(hertz, [0, 40, 80, 200, 600, 7400, 7800], [-5, 3, 13, 12, 2, -2, -15])
        return from_db(colour + buffeting)

    return coloured(rng, samples, gain) * np.float32(from_db(-13.5 + extra_db))
