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
_ORDERS = 32  # of the shaft; with two blades, the even ones are the blade-pass harmonics
_BLADE_PASS_DB = np.array([0, -10, -22, -30, *np.linspace(-33, -50, _ORDERS // 2 - 4)])

# The rotors are front left, front right, rear right, rear left. Neighbours counter-rotate.
_PITCH = np.array([-1, -1, 1, 1])
_ROLL = np.array([1, -1, -1, 1])
_YAW = np.array([1, -1, 1, -1])
_MANOEUVRES = {
    "Front": 0.045 * _PITCH,
    "Back": -0.045 * _PITCH,
    "Right": 0.04 * _ROLL,
    "Left": -0.04 * _ROLL,
    "Clockwise": 0.06 * _YAW,
    "CounterClockwise": -0.06 * _YAW,
}
_NEAREST_ROTOR = (0, 2)  # to each microphone


@dataclass(frozen=True)
class Airframe:
    shaft_hz: Curve  # (rotor,), in a hover
    levels_db: Curve  # (microphone, rotor, order)
    resonances: Curve  # (microphone, knot): the frame's colouring of the flow noise, in dB
    severity: Curve  # (fault kind, rotor), from 0 to 1


def build_airframe(drone: str, rng: np.random.Generator) -> Airframe:
    distance_db = -rng.uniform(10, 20, (2, 4, 1))
    distance_db[[0, 1], _NEAREST_ROTOR] = 0
    orders_db = np.empty(_ORDERS)
    orders_db[1::2] = _BLADE_PASS_DB
    orders_db[0::2] = np.linspace(-36, -56, _ORDERS // 2)  # no propeller is perfectly balanced
    return Airframe(
        shaft_hz=_HOVER_SHAFT_HZ[drone] * (1 + rng.permutation(np.linspace(-0.04, 0.04, 4))),
        levels_db=distance_db + orders_db + rng.normal(0, 1.5, (2, 4, _ORDERS)),
        resonances=rng.normal(0, 1.2, (2, 24)),
        severity=rng.random((2, 4)),
    )


def record_flight(
    frame: Airframe, direction: str, fault: str, samples: int, rng: np.random.Generator
) -> list[Signal]:
    """One flight from both microphones. `fault` is N, or MF or PC with the rotor's number."""
    shaft_hz = frame.shaft_hz * (1 + _MANOEUVRES[direction] + rng.normal(0, 0.002, 4))
    unsteadiness = np.full(4, 0.003)
    levels_db = frame.levels_db.copy()
    flow_db = 0.0
    if fault != "N":
        rotor = int(fault[2]) - 1
        severity = frame.severity[int(fault[:2] == "PC"), rotor]
        if fault[:2] == "PC":
            # Less blade gives less thrust, so the rotor is driven faster; the imbalance shakes the
            # whole frame once a turn, and the blunt tip sheds more turbulence.
            shaft_hz[rotor] *= 1.025 + 0.025 * severity
            imbalance_db = np.linspace(-22, -44, _ORDERS // 2) + rng.normal(0, 2, (2, _ORDERS // 2))
            through_frame = levels_db[:, rotor, 1:2] / 3
            levels_db[:, rotor, 0::2] = imbalance_db + through_frame + 4 * severity
            flow_db = 0.5 + severity
        else:
            # Friction slows the rotor and makes it hunt. Its diagonal partner slows too, to keep
            # the drone level, and the other pair makes up the thrust.
            drop = 0.03 + 0.04 * severity
            shaft_hz *= 1 + drop * np.roll([-1, 0.6, -0.5, 0.6], rotor)
            unsteadiness[rotor] *= 1.5
    # The controller corrects height and attitude slowly; each motor also flutters on its own.
    axes = np.stack([np.ones(4), _PITCH, _ROLL, _YAW], axis=1).astype(np.float32)
    corrections = 0.003 * axes @ np.stack([wander(rng, samples, 1.5) for _ in range(4)])
    heard = [_flow_noise(frame.resonances[mic], flow_db, samples, rng) for mic in range(2)]
    for rotor in range(4):
        flutter = np.float32(unsteadiness[rotor]) * wander(rng, samples, 0.15)
        phase = turns(np.float32(shaft_hz[rotor]) * (1 + corrections[rotor] + flutter))
        gusts = 1 + np.float32(0.12) * wander(rng, samples, 0.1)
        for mic in range(2):
            heard[mic] += gusts * harmonics(rng, phase, from_db(levels_db[mic, rotor]))
    return heard


def _flow_noise(
    resonances: Curve, extra_db: float, samples: int, rng: np.random.Generator
) -> Signal:
    def gain(hertz: Curve) -> Curve:
        colour = np.interp(hertz, np.linspace(0, 8000, len(resonances)), resonances)
        buffeting = np.interp(hertz, [0, 40, 80, 200, 600, 7400, 7800], [-5, 3, 13, 12, 2, -2, -15])
        return from_db(colour + buffeting)

    return coloured(rng, samples, gain) * np.float32(from_db(-13.5 + extra_db))
