"""Enrolments that earlier releases stored open, and judge as they did."""

import pytest
from support.flights import flight, scan
from support.project import stored_scores, unpacked

import rotorear


def test_a_format_1_enrolment(tmp_path):
    monitor = rotorear.load_monitor(unpacked("format1/enrolment.pth", tmp_path))
    for seed, (verdict, *figures) in enumerate(stored_scores("format1")["enrolment"], 7):
        found = scan(monitor, flight(seed, faulty=seed == 8))
        assert found.verdict == verdict
        assert [found.score, found.threshold] == pytest.approx(figures, rel=1e-4)


@pytest.mark.parametrize("name", ["enrolment.pth", "enrolment.onnx", "named.pth"])
def test_a_format_2_enrolment(tmp_path, name):
    monitor = rotorear.load_monitor(unpacked(f"format2/{name}", tmp_path))
    for seed, (verdict, *figures, cause) in enumerate(stored_scores("format2")[name], 7):
        found = scan(monitor, flight(seed, faulty=seed == 8))
        assert (found.verdict, found.cause) == (verdict, cause)
        assert [found.score, found.threshold, found.rpm] == pytest.approx(figures, 1e-3, 2e-3)
