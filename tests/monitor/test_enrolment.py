"""Enrolling: what is learnt from, what is refused, and what it proves that it can hear."""

from pathlib import Path

import numpy as np
import pytest
import soxr
from support.flights import enroll, enrolled, flight, motors_off, rotors, scan, simulated
from support.sounds import RATE, hum, write

import rotorear
from rotorear import Recording, RotorearError


@pytest.fixture(scope="module")
def monitor():
    return enrolled()


def test_only_steady_flight_is_enrolled(monitor):
    assert 4 * 14 <= monitor.calibration.seconds <= 4 * 22


def test_copies_in_another_codec_and_skipped_files_change_nothing(cli):
    for n in range(3):
        write(Path(f"plain/{n}.wav"), flight(n, 10))
        write(Path(f"more/{n}.wav"), flight(n, 10))
        write(Path(f"more/{n}.ogg"), flight(n, 10), RATE, "VORBIS", "OGG")
    write(Path("more/phone.wav"), motors_off(4), 8000)
    write(Path("cut.wav"), flight(8, 8, faulty=True))
    write(Path("fine.wav"), flight(9, 8))
    faulty = ("--faulty", "cut.wav", "fine.wav")
    assert "1 of 2 faulty" in cli.ok("enroll", "more", "--model", "m", "--skip-bad", *faulty).out
    plain, more = rotorear.enroll("plain"), rotorear.load_monitor("m")
    assert more.rate == RATE
    assert [*more.calibration.held_out.values()] == [*plain.calibration.held_out.values()]


def test_the_threshold_comes_from_recordings_that_the_detector_had_not_heard():
    sounds = {f"r{n}": flight(n % 3, 14) for n in range(4)}  # r3 is a copy of r0
    recordings = [Recording(sound, RATE, name) for name, sound in sounds.items()]
    monitor = rotorear.enroll(recordings, detector="spectral")
    held_out = monitor.calibration.held_out
    assert list(held_out) == ["r0", "r1", "r2"]
    assert monitor.calibration.threshold > max(held_out.values())
    for (name, score), detector in zip(held_out.items(), monitor.model.detectors, strict=True):
        assert {clip.partition("#")[0] for clip in detector.trained_on} == held_out.keys() - {name}
        windows = [Recording(window, RATE) for window in sounds[name].reshape(7, -1)]
        assert np.median(rotorear.score(detector, windows)) == pytest.approx(score, abs=1e-2)


def test_knocks_in_the_enrolled_audio_are_not_learnt():
    sound = flight(1, 60)
    sound[20 * RATE : 22 * RATE] += 3 * hum(0, shaft_hz=95, faulty=True)
    plain, knocked = (rotorear.enroll(Recording(s, RATE)) for s in (flight(1, 60), sound))
    faulty = flight(2, faulty=True)
    assert scan(knocked, faulty).score == pytest.approx(scan(plain, faulty).score, rel=0.15)


def test_enrolment_says_in_a_few_lines_when_there_is_too_little(cli):
    write(Path("short.wav"), flight(1, 10))
    assert "too little audio: 10 s" in cli.refuses("enroll", "short.wav", "--model", "m")
    write(Path("one.wav"), flight(1, 60))
    _, hearing, warning, _ = cli.ok("enroll", "one.wav", "--model", "m").out.splitlines()
    assert "Expect over 5% false alarms" in warning
    assert "it catches an imbalance of -" in hearing
    assert hearing in cli.ok("info", "m").out
    assert "at most 0.5" in cli.refuses(
        "enroll", "one.wav", "--model", "m", "--false-alarm-rate", 5
    )


def test_a_long_recording_beside_a_scrap_of_one_is_enrolled():
    monitor = rotorear.enroll([Recording(flight(1, 120), RATE), Recording(flight(2, 4), RATE)])
    assert len(monitor.calibration.held_out) == 6
    assert scan(monitor, flight(3, faulty=True)).verdict == "anomalous"


def test_enrolment_lists_unusable_files_and_points_out_a_faulty_one(cli):
    for n in range(6):
        write(Path(f"mine/{n}.wav"), flight(n, faulty=n == 5))
    write(Path("mine/off.wav"), motors_off(10))
    assert "off.wav: has no running rotors" in cli.refuses("enroll", "mine", "--model", "m")
    assert not Path("m").exists()
    out = cli.ok("enroll", "mine", "--model", "m", "--skip-bad", "--false-alarm-rate", "20%").out
    assert f"enrol without:\n  {Path('mine/5.wav')}\n" in out


@pytest.mark.parametrize("detector", ["embedding", "orders"])
def test_recordings_of_a_low_rate_can_be_enrolled(detector):
    healthy = [Recording(soxr.resample(flight(n), RATE, 8000), 8000) for n in range(3)]
    monitor = rotorear.enroll(healthy, detector=detector, epochs=2, batch_size=16)
    assert [scan(monitor, flight(9, faulty=f)).verdict for f in (False, True)] == [
        "healthy",
        "anomalous",
    ]


def test_a_drone_whose_flights_differ_is_asked_for_less_similarity(monitor):
    def motor(seed):
        rng, time = np.random.default_rng(seed), np.arange(8 * RATE) / RATE
        whine = np.sin(2 * np.pi * np.outer(rng.uniform(1000, 7000, 12), time)).sum(0)
        return 0.01 * (whine + np.diff(rng.standard_normal(len(time) + 1)))

    varied = enroll(map(motor, range(4)))
    assert varied.rules.min_similarity < 0.4 < monitor.rules.min_similarity


def test_the_smallest_faults_follow_what_the_enrolment_can_hear(monitor):
    smallest = simulated()[0].smallest_faults
    assert (smallest["imbalance_db"] <= -15, smallest["slowdown_percent"] <= 4) == (True, True)
    assert monitor.smallest_faults["slowdown_percent"] is None  # its one rotor has no pattern
    deaf = enroll(
        (flight(n, 8) for n in range(3)), imbalance_db=90, shaft_lines_db=9, off_speed_percent=90
    )
    assert deaf.smallest_faults == {"imbalance_db": None, "slowdown_percent": None}


def with_shaft_lines(seed, blades=2):
    """At 6,900 RPM, with the shaft orders that any real propeller has."""
    speeds = np.array([112, 114, 116, 118])
    shaft = rotors(seed, speeds, [-14] * (blades + 1), blades=1)
    return rotors(seed, speeds, blades=blades) + shaft


@pytest.mark.parametrize(
    ("true_blades", "given"),
    [
        (2, {"rpm": 13800}),
        (2, {"rpm": 3450}),
        (2, {"rpm": 10000}),
        (2, {"rpm": 20700}),
        (2, {"blades": 3}),
        (2, {"blades": 3, "rpm": 6900}),
        (3, {}),
    ],
    ids=str,
)
def test_a_speed_or_blade_count_that_the_sound_contradicts_is_refused(true_blades, given):
    with pytest.raises(RotorearError, match=rf"It fits {true_blades} blades at 6,[89]\d0 RPM"):
        enroll((with_shaft_lines(n, true_blades) for n in range(3)), **given)


def test_a_rough_speed_is_taken_and_sets_aside_a_louder_machine():
    sounds = [with_shaft_lines(n) + 8 * rotors(9 + n, [41.3], (0, -20)) for n in range(3)]
    monitor = enroll(sounds, rpm=6200)
    assert monitor.rpm == pytest.approx(6900, rel=0.01)


def test_an_enrolment_on_spin_ups_checks_the_drone_before_it_flies():
    fly = simulated()[1]

    def spin_up(fault, seed):
        speed = 0.45 * np.minimum(np.arange(14 * RATE) / (2 * RATE), 1)
        sound = fly("Front", fault, seed)
        sound = speed**2 * np.interp(np.cumsum(speed), np.arange(len(sound)), sound)
        return np.r_[motors_off(3), sound + motors_off(14), motors_off(3)]

    monitor = enroll(spin_up("N", n) for n in range(4))
    assert [scan(monitor, spin_up(f, 9)).cause for f in ("N", "PC1")] == ["", "propeller imbalance"]
    assert scan(monitor, spin_up("N", 9)).verdict == "healthy"
    assert "far from the enrolled speed" in scan(monitor, fly("Front")).reason
