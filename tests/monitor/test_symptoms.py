"""What is measured in a window: the speed, and each symptom."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import torch
from support.flights import enroll, enrolled, flight, in_noise, rotors, scan, simulated, street
from support.sounds import RATE

import rotorear
from rotorear import Recording, RotorearError
from rotorear.lines import symptoms
from rotorear.lines.rotors import Rotors
from rotorear.monitor.causes import diagnose
from rotorear.monitor.records import as_records
from rotorear.monitor.rules import Rules
from rotorear.monitor.verdict import steady_speeds
from rotorear.simulator.drone import MANOEUVRES, build_airframe, record_flight

TIME = np.arange(20 * RATE) / RATE


@pytest.mark.parametrize(
    ("rpm", "blades", "levels_db"),
    [(2000, 2, (0, -6, -9, -12)), (20000, 3, (0, -15, -25)), (6000, 2, (-6, 0, -3, -6, -9, -12))],
    ids=["slow", "three blades", "strongest at the second harmonic"],
)
def test_the_rpm_is_the_rotors_mean(rpm, blades, levels_db):
    speeds, options = rpm / 60 * np.array([0.95, 0.98, 1.02, 1.05]), {"blades": blades}
    healthy = [Recording(rotors(n, speeds, levels_db, **options), RATE) for n in range(3)]
    monitor = rotorear.enroll(healthy, **options)
    found = scan(monitor, in_noise(rotors(9, 0.95 * speeds, levels_db, **options), 0))
    assert (found.verdict, monitor.rpm) == ("healthy", pytest.approx(rpm, rel=0.01))
    assert [found.rpm, *found.rpm_timeline] == pytest.approx([0.95 * rpm] * 5, rel=0.01)


def test_a_slow_motor_and_added_noise_are_told_from_a_manoeuvre_and_from_rain():
    hover, turn = np.array([141, 145, 149, 153]), np.array([134, 138, 156, 160])
    healthy = [Recording(rotors(n, speeds), RATE) for n, speeds in enumerate([hover, turn] * 2)]
    monitor, sound = rotorear.enroll(healthy), rotors(9, 1.05 * turn)
    rain = 0.02 * np.random.default_rng(0).standard_normal(len(sound))
    rubbing = scipy.signal.lfilter(*scipy.signal.butter(4, (2500, 7000), "band", fs=RATE), rain)
    dragging = rotors(9, hover * [0.95, 1, 1, 1])
    assert [scan(monitor, s).cause for s in (sound, sound + rain, sound + rubbing, dragging)] == [
        "",
        "",
        "added broadband noise",
        "one rotor off speed",
    ]
    other = scan(monitor, rotors(9, 2 * hover))
    assert (other.verdict, other.rpm) == ("unusable", pytest.approx(120 * 147, rel=0.01))


SLOW, CUT = "one rotor off speed", "propeller imbalance"
# For each rule of the measuring, a simulated flight that gets the wrong cause without it.
CASES = {
    "free orders": (True, ("Front", "MF1", 108), SLOW),
    "residual noise": (False, ("Front", "MF2", 113, "gate"), SLOW),
    "lowest teeth": (False, ("Front", "PC2", 121, "gate"), CUT),
    "sidebands": (False, ("Right", "MF4", 175, "hill"), SLOW),
    "background tones, and extra smear": (False, ("Back", "N", 134, "square"), ""),
    "replaced line": (False, ("Front", "MF2", 115, "hill"), SLOW),
    "moved power": (True, ("Back", "MF4", 146, "square"), SLOW),
    "rivals": (True, ("Front", "PC2", 123, "hill"), CUT),
}


@pytest.mark.parametrize(("even", "flown", "cause"), CASES.values(), ids=CASES)
def test_the_cause_in_a_simulated_flight(even, flown, cause):
    monitor, fly = simulated(even)
    finding = scan(monitor, fly(*flown))
    assert (finding.verdict, finding.cause) == ("anomalous" if cause else "healthy", cause)


@pytest.mark.parametrize(
    "flown", [("Front", "N"), ("Clockwise", "N", 0, "hill"), ("Front", "MF1", 108)]
)
def test_far_rotors_count_for_the_rpm_whether_or_not_a_pattern_fits(flown):
    monitor, fly = simulated()
    assert scan(monitor, fly(*flown)).rpm_timeline == pytest.approx([60 * 147] * 7, rel=0.01)


def test_an_imbalance_that_is_near_its_limit_leaves_the_cause_of_off_speed_open():
    limits = {"imbalance": 4.5, "shaft_lines": 2, "off_speed": 1.4}
    measured = {"imbalance": 1, "shaft_lines": 0, "off_speed": 3}
    assert diagnose(measured, limits, Rules()).cause == SLOW
    assert diagnose(measured | {"imbalance": 4}, limits, Rules()).cause == "unknown"


def test_rotors_that_merge_count_for_two():
    speeds = np.array([140, 140.3, 152, 157])
    monitor = enroll(rotors(n, speeds) for n in range(3))
    assert monitor.rpm == pytest.approx(60 * speeds.mean(), rel=0.005)


@pytest.mark.parametrize(
    "faulty", [(140, 141, 140.5, 155), (122, 141, 153, 155)], ids=["to the other pair", "by 12%"]
)
def test_one_of_four_equally_loud_rotors_slows(faulty):
    pairs = np.array([140, 141, 154, 155])
    monitor = enroll(rotors(n, pairs) for n in range(3))
    assert scan(monitor, rotors(9, 1.04 * pairs)).verdict == "healthy"
    assert scan(monitor, rotors(9, faulty)).cause == "one rotor off speed"


def test_misread_windows_are_outvoted_but_steps_and_ramps_stay():
    truth = np.r_[np.full(8, 6000.0), 6500 * 1.008 ** np.arange(6)]
    loudest = truth * np.r_[np.full(8, 1.05), np.full(6, 0.93)]
    read = truth * np.where(np.isin(np.arange(14), (0, 3, 4)), 1.08, 1)
    records = as_records(["rpm", "loudest_rpm"], np.c_[read, loudest])
    assert steady_speeds(records, Rules())[:-1] == pytest.approx(truth[:-1], rel=0.001)


def test_a_rotor_that_is_not_heard_hides_in_the_loudest_line():
    places, levels = torch.tensor([[0, -20, 24, 0]]), torch.tensor([[-15.0, -15, 0, -60]])
    heard = Rotors(
        torch.tensor([400]), places, levels, torch.tensor([[50.0, 50, 50, -9]]), None, None
    )
    assert enrolled().model.orders.finder.likeliest_mean(heard, 1).item() == pytest.approx(
        407, abs=1
    )


def test_of_two_readings_of_an_enrolled_manoeuvre_the_usual_speed_is_taken():
    frame = build_airframe("A", rng := np.random.default_rng(12))
    slow = replace(frame, shaft_hz=frame.shaft_hz / 4)  # where the rotors' lines merge
    sounds = [record_flight(slow, way, "N", 6 * RATE, rng).heard[0] for way in MANOEUVRES]
    assert scan(enroll(sounds), sounds[-1]).rpm == pytest.approx(60 * 147 / 4, rel=0.01)


def test_mains_hum_is_not_taken_for_the_rotors():
    mains = 0.05 * np.sin(2 * np.pi * np.outer((50, 100, 150), TIME[: 8 * RATE])).sum(0)
    monitor = enroll(rotors(n, (107, 110, 113, 116)) + mains for n in range(3))
    assert monitor.rpm == pytest.approx(60 * 111.5, rel=0.01)


def test_the_high_orders_give_the_speed_where_wind_buries_the_low_ones():
    def in_wash(seed, speed=1):
        sound = rotors(seed, speed * np.array([69.5, 70, 70.3, 70.8]), np.full(16, -6.0))
        white = np.random.default_rng(seed).standard_normal(len(sound))
        return in_noise(
            sound, -22, scipy.signal.lfilter(*scipy.signal.butter(4, 450, fs=RATE), white)
        )

    monitor = enroll(in_wash(n) for n in range(3))
    finding = scan(monitor, in_wash(9, 1.1))
    assert (monitor.rpm, finding.rpm) == pytest.approx((4209, 4630), rel=0.02)
    assert (finding.verdict, scan(monitor, street(8)).verdict) == ("healthy", "unusable")


def test_a_bare_motor_is_judged_by_its_noise():
    def motor(seed, rattle=0.0):
        rng, time = np.random.default_rng(seed), TIME[: 8 * RATE]
        whine = np.sin(2 * np.pi * rng.uniform(3000, 4000) * time)
        hiss = scipy.signal.lfilter([1, -0.7], [1], rng.standard_normal(len(time)))
        return 0.01 * (0.5 * whine + hiss * (1 + rattle * (time * 11 % 1 < 0.2)))

    monitor = enroll(motor(n) for n in range(6))
    good, loose, outside = (scan(monitor, s) for s in (motor(2) * 3, motor(9, 2), street(8)))
    assert [good.verdict, loose.verdict, outside.verdict] == ["healthy", "anomalous", "unusable"]
    assert (loose.rpm, "rattles" in loose.evidence) == (None, True)
    with pytest.raises(RotorearError, match="no running rotors"):
        rotorear.enroll(Recording(street(30), RATE))


@pytest.mark.parametrize(
    "parameter",
    [
        {"order_step": 0},
        {"imbalance_db": -4},
        {"lowest_hz": 0},
        {"fine_seconds": 0},
        {"bass_hz": 1},
    ],
    ids=str,
)
def test_nonsense_parameters_are_refused(parameter):
    with pytest.raises(RotorearError, match=f"{next(iter(parameter))} must lie between"):
        enroll([flight(0)], **parameter)


@pytest.mark.parametrize("symptom", [symptoms.Imbalance, symptoms.ShaftLines, symptoms.Hump])
def test_a_model_notices_an_edit_to_a_symptom(tmp_path, monkeypatch, symptom):
    enrolled().save(path := tmp_path / "drone.pth")
    forward = symptom.forward
    monkeypatch.setattr(symptom, "forward", lambda *arguments: 0.8 * forward(*arguments))
    with pytest.raises(RotorearError, match="measures other symptoms"):
        rotorear.load_monitor(path)
