"""From held-out recordings to limits and thresholds."""

import numpy as np
import pytest

from rotorear.monitor.records import as_records
from rotorear.monitor.rules import Rules
from rotorear.monitor.threshold import (
    Calibration,
    calibrate_detector,
    calibrate_symptoms,
    detector_timeline,
)


def calibrated(calibrate, name, values, *sizes, rate=0.05):
    """For recordings in each of which a figure stays at one of the values."""
    held_out = {str(n): as_records([name], np.full((7, 1), x)) for n, x in enumerate(values)}
    return calibrate(Calibration(0, rate, 0, len(values), 0, {}), held_out, *sizes, Rules())


def limit(name, values, size):
    return calibrated(calibrate_symptoms, name, values, {name: size}).limits[name]


def test_a_lower_false_alarm_rate_asks_for_more():
    strict, usual, lax = (
        calibrated(calibrate_symptoms, "hiss", [0], {"hiss": 1}, rate=rate).threshold
        for rate in (0.01, 0.05, 0.2)
    )
    assert strict > usual == 1 > lax


def test_a_limit_follows_many_recordings_but_not_one_odd_one():
    assert limit("hiss", [1, 1, 9], 6) == 6
    assert limit("hiss", range(39), 6) == 37


def test_few_recordings_leave_a_margin_for_imbalance():
    assert limit("imbalance", [0, 0], 6) == pytest.approx(7)


def test_manoeuvres_that_vary_raise_the_limit_of_off_speed():
    assert limit("off_speed", [0.8, 0.9, 0.9, 1, 1, 1.1], 1.4) == 1.4
    assert limit("off_speed", [1, 1.8, 2.7, 2.9, 3.5, 5], 1.4) > 4.5
    assert limit("off_speed", [3.3, 4.1, 5.2, 5.3, 5.5, 5.7], 1.4) == 1.4  # each was flown once


@pytest.mark.parametrize(("recordings", "rate"), [(39, 0.05), (7, 0.25)])
def test_the_threshold_keeps_its_false_alarm_rate(recordings, rate):
    draws = np.random.default_rng(1).exponential(size=(100, recordings))
    thresholds = [calibrated(calibrate_detector, "score", x, rate=rate).threshold for x in draws]
    assert np.mean(np.exp(-np.array(thresholds))) == pytest.approx(rate, rel=0.2)


def test_too_few_recordings_put_the_threshold_above_the_highest():
    calibration = calibrated(calibrate_detector, "score", [1, 2, 3, 4, 5])
    assert calibration.threshold == pytest.approx(5 + calibration.spread * np.log(1 / 0.3))
    assert calibration.spread == pytest.approx(1.48, abs=0.01)


def test_the_stated_bound_on_the_rate_is_the_binomial_one():
    assert Calibration(0, 0.05, 1, 28, 0, {}).rate_bound == pytest.approx(
        1 - 0.05 ** (1 / 28), abs=1e-3
    )


def test_long_healthy_recordings_do_not_score_higher():
    rng = np.random.default_rng(2)
    short, long = (
        [detector_timeline(rng.standard_normal(n), 1.0, 7).max() for _ in range(100)]
        for n in (20, 1800)
    )
    assert np.percentile(long, 95) < np.percentile(short, 95)
