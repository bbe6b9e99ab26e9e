"""Which windows are judged: a case for each rule of the gate."""

import numpy as np
import pytest
import scipy.signal
from support.flights import (
    at_speed,
    enroll,
    enrolled,
    flight,
    in_noise,
    motors_off,
    rotors,
    scan,
    street,
)
from support.sounds import RATE

from rotorear.audio import Damage

TIME = np.arange(20 * RATE) / RATE
UNLIKE = "does not sound like the enrolled drone"


@pytest.fixture(scope="module")
def monitor():
    return enrolled()


@pytest.mark.parametrize(
    ("samples", "rate", "reason"),
    [
        (np.zeros(RATE * 9), RATE, "is silent"),
        (motors_off(20), RATE, "no running rotors"),
        (motors_off(20) + 0.1 * np.sin(2 * np.pi * 50 * TIME), RATE, "no running rotors"),
        ((40 * flight(55)).clip(-1, 1) / 3, RATE, "badly clipped"),
        (np.r_[flight(55), np.nan], RATE, "NaN"),
        (flight(55)[::2], 8000, "sampled at 8000 Hz"),
        (flight(55)[:4000], RATE, "at least 1 s"),
    ],
    ids=["silent", "noise", "mains", "clipped", "nan", "rate", "short"],
)
def test_a_bad_microphone_is_not_a_bad_drone(monitor, samples, rate, reason):
    found = scan(monitor, samples, rate)
    assert (found.verdict, found.score) == ("unusable", None)
    assert reason in found.reason


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda sound: sound.clip(-0.02, 0.02), "is badly clipped for 14 s"),
        (lambda sound: in_noise(sound, -20), "is drowned in other sound for 14 s"),
        (np.zeros_like, "drops out for 14 s"),
    ],
    ids=["clipped", "drowned", "silent"],
)
def test_healthy_means_that_the_flight_was_heard(monitor, spoil, reason):
    unheard = spoil(flight(71, 14, faulty=True))
    found = scan(monitor, np.r_[flight(72, 40), unheard, flight(73)])
    assert (found.verdict, found.reason) == ("unusable", reason)
    assert (found.score, found.flight_seconds, found.unheard_seconds) == (None, 60, 14)
    assert scan(monitor, np.r_[flight(72), unheard, flight(73, faulty=True)]).verdict == "anomalous"


def test_rotors_too_faint_to_judge_still_give_their_speed():
    speeds = np.array([31.5, 33, 34, 35.5])
    monitor = enroll(rotors(n, speeds) for n in range(3))
    sound = rotors(9, 1.03 * speeds, seconds=16)
    white = np.random.default_rng(0).standard_normal(len(sound))
    wind = scipy.signal.lfilter(*scipy.signal.butter(1, 200, fs=RATE), white)
    faint, none = scan(monitor, sound + 1.45 * sound.std() / wind.std() * wind), scan(monitor, wind)
    assert (faint.verdict, faint.reason) == ("unusable", "is drowned in other sound")
    assert faint.rpm == pytest.approx(60 * 1.03 * speeds.mean(), rel=0.01)
    assert (faint.flight_seconds, faint.unheard_seconds) == (0, 16)
    assert (none.reason, none.rpm) == ("has no running rotors", None)


def test_a_tone_that_comes_and_goes_in_a_street_is_no_flight(monitor):
    sound = in_noise(flight(76, 40, faulty=True) * (np.arange(40 * RATE) < 12 * RATE), -11)
    assert scan(monitor, sound[: 12 * RATE]).verdict == "anomalous"
    assert scan(monitor, sound).verdict == "unusable"


def test_a_flight_that_breaks_off_into_silence_is_not_a_landing(monitor):
    sound, silence = flight(60, 40), np.zeros(5 * RATE)
    assert scan(monitor, np.r_[sound, silence]).reason.startswith("drops out")
    assert scan(monitor, np.r_[silence, sound, motors_off(6), silence]).verdict == "healthy"


@pytest.mark.parametrize(
    ("faulty", "speed"), [(False, 0.35), (False, 0.5), (True, 0.5), (False, 1.4), (False, 2)]
)
def test_another_speed_is_named_and_not_judged(monitor, faulty, speed):
    finding = scan(monitor, at_speed(flight(61, 16, faulty=faulty), speed))
    assert f"is far from the enrolled speed of {monitor.rpm:,.0f} RPM" in finding.reason
    assert finding.rpm == pytest.approx(8400 * speed * (1.04 if faulty else 1), rel=0.03)


def test_part_of_a_flight_at_another_speed_is_unheard_unless_it_is_an_idle(monitor):
    slow, fast = (at_speed(flight(64, seconds), speed) for seconds, speed in ((6, 0.5), (24, 2)))
    verdicts = [scan(monitor, np.r_[s, flight(65)]).verdict for s in (slow / 2, slow, fast)]
    assert verdicts == ["healthy", "unusable", "unusable"]


def test_an_imbalance_at_twice_the_speed_does_not_pass_for_health(monitor):
    assert scan(monitor, at_speed(flight(62, faulty=True), 2)).verdict == "unusable"


def test_another_drone_at_the_same_speed_is_not_the_enrolled_one():
    def drone(seed, loud_harmonics):
        levels_db = np.full(16, -60.0)
        levels_db[[0, 1, *loud_harmonics]] = 0, -6, -10, -10, -10, -10
        return rotors(seed, (108, 109, 110, 111), levels_db)

    monitor = enroll(drone(n, (3, 6, 9, 12)) for n in range(3))
    assert scan(monitor, drone(9, (3, 6, 9, 12))).verdict == "healthy"
    assert scan(monitor, drone(9, (2, 4, 7, 10))).reason == UNLIKE


@pytest.mark.parametrize(
    "hertz", [(215, 283, 371, 490, 655, 930), (1900, 2700, 3100)], ids=["a bell", "a whine"]
)
def test_a_steady_machine_is_said_to_be_unlike_the_drone(monitor, hertz):
    sound = 0.02 * np.sin(2 * np.pi * np.outer(hertz, TIME)).sum(0) + motors_off(20)
    assert scan(monitor, sound).reason == UNLIKE


def test_a_machine_with_shallow_lines_is_not_said_to_have_no_rotors(monitor):
    records = scan(monitor, street(20)).records.copy()
    records["speed_fit"], records["line_depth"] = 0.3, 1
    assert monitor.finding("", records, 0, 20, Damage()).reason == UNLIKE


def spoilt(monitor, windows, **figures):
    """The finding on 40 s of healthy flight, with some windows' figures changed by so much."""
    records = scan(monitor, flight(63, 40)).records.copy()
    for name, change in figures.items():
        records[name][windows] += change
    return monitor.finding("", records, 0, 40, Damage())


@pytest.mark.parametrize(
    ("figures", "verdict"),
    [
        ({"imbalance": 20}, "anomalous"),
        ({"imbalance": 20, "mains_share": 0.9}, "unusable"),
        ({"imbalance": 20, "rattle": 15}, "unusable"),
        ({"imbalance": 20, "level": -15}, "healthy"),
        ({"line_snr": -9}, "unusable"),
        ({"line_snr": -9, "blade_pass_level": -20}, "healthy"),
    ],
    ids=["a fault", "mains hum", "impulsive", "idling", "faint lines", "stopped"],
)
def test_a_stretch_of_other_figures(monitor, figures, verdict):
    assert spoilt(monitor, slice(6, 12), **figures).verdict == verdict


def test_a_burst_of_noise_that_leaves_lines_faint_does_not_show_health(monitor):
    loss = 1.5 - np.median(scan(monitor, flight(63, 40)).records["line_snr"])
    assert spoilt(monitor, slice(6, 12), line_snr=loss).verdict == "healthy"
    assert "drowned" in spoilt(monitor, slice(6, 12), line_snr=loss, level=10).reason


def test_a_drone_that_noise_makes_hard_to_recognise_is_drowned_and_keeps_its_speed(monitor):
    blurred = {"similarity": -1, "mean_similarity": -1}
    assert spoilt(monitor, slice(None), **blurred).reason == UNLIKE
    loss = 1.5 - np.median(scan(monitor, flight(63, 40)).records["line_snr"])
    finding = spoilt(monitor, slice(None), line_snr=loss, **blurred)
    assert ("drowned" in finding.reason, finding.rpm) == (True, pytest.approx(8400, rel=0.01))
