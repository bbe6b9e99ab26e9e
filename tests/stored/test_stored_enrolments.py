"""Enrolments that earlier releases stored open, and judge as they did."""

from pathlib import Path

import numpy as np
import pytest
from support.flights import at_speed, flight, rotors, scan, street, whole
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


@pytest.mark.parametrize(
    "name", ["format1/enrolment.pth", "format2/enrolment.pth", "format2/enrolment.onnx"]
)
def test_a_stored_enrolment_is_judged_by_the_present_gate(tmp_path, name):
    monitor = rotorear.load_monitor(unpacked(name, tmp_path))
    monitor.save(again := tmp_path / f"again{Path(name).suffix}")
    for loaded in (monitor, rotorear.load_monitor(again)):
        assert scan(loaded, whole(flight(7))).verdict == "healthy"
        assert "far from the enrolled speed" in scan(loaded, at_speed(flight(7, 8), 0.5)).reason
        assert "drops out" in scan(loaded, np.r_[flight(7), 0 * flight(7, 8)]).reason
        assert scan(loaded, street(10)).reason == "has no running rotors"


def test_a_stored_enrolment_measures_unequal_rotors_as_its_release_did(tmp_path):
    monitor = rotorear.load_monitor(unpacked("format2/enrolment.pth", tmp_path))
    sound = 3 * rotors(0, [128], seconds=2) + rotors(2, [140, 146, 150], seconds=2)
    sound += 0.7 * rotors(1, [150], (0, -40, 0), blades=1, seconds=2)
    [record] = scan(monitor, sound).records
    assert [record["imbalance"], record["off_speed"]] == pytest.approx([10.499, 1.823], abs=0.02)
