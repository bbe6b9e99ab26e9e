"""What users stored with earlier releases opens, and scores as it did.

The files in stored/format1 were written, and then scored, by commit ed06cc8. In between, their
large tensors were rounded so that they compress.
"""

import csv
import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from sounds import RATE, forest, hum, write

import rotorear
from rotorear.detectors import REGISTRY

STORED = ROOT / "tests/stored/format1"
SCORES = json.loads((STORED / "scores.json").read_text())


def unpacked(name, folder):
    (folder / "model.pth").write_bytes(lzma.decompress((STORED / f"{name}.pth.xz").read_bytes()))
    return folder / "model.pth"


@pytest.mark.parametrize(
    "name", ["wavenet", "spectral", "embedding", "ensemble", "centroid", "mel"]
)
def test_a_detector(tmp_path, monkeypatch, name):
    monkeypatch.setitem(REGISTRY, "centroid", f"{ROOT}/docs/examples/centroid.py:CentroidDetector")
    monkeypatch.setitem(REGISTRY, "mel", f"{ROOT}/tests/stored/own_calibrated.py:MelDetector")
    clips = [
        rotorear.Clip(
            str(n),
            rotorear.Recording(hum(n, shaft_hz=(140, 155)[n % 2], faulty=n > 103), RATE),
            "A",
            ("Back", "Front")[n % 2],
        )
        for n in range(100, 106)
    ]
    stored = rotorear.load(unpacked(name, tmp_path))
    rotorear.save(stored, tmp_path / "again.pth")
    for detector in (stored, rotorear.load(tmp_path / "again.pth")):
        assert len(detector.trained_on) == 24
        assert rotorear.score(detector, clips) == pytest.approx(SCORES[name], rel=1e-4, abs=1e-3)


def test_an_enrolment(tmp_path):
    monitor = rotorear.load_monitor(unpacked("enrolment", tmp_path))
    for seed, (verdict, *figures) in enumerate(SCORES["enrolment"], 7):
        sound = np.concatenate([hum(100 * seed + n, faulty=seed == 8) for n in range(10)])
        found = monitor.scan(rotorear.Recording(sound, RATE))
        assert found.verdict == verdict
        assert [found.score, found.threshold] == pytest.approx(figures, rel=1e-4)


@pytest.mark.parametrize("words", ["classifier", "classifier --fast"])
def test_a_classifier(cli, tmp_path, words):
    for n, saw in enumerate((0, 0.02, 0.05, 1)):
        write(Path(f"new/{n}.wav"), forest(n, saw), 12000)
    model, flags = unpacked("classifier", tmp_path), words.split()[1:]
    cli.ok("classify", "predict", "new", "--model", model, "--out", "out.csv", *flags)
    with open("out.csv") as file:
        found = [float(row["probability"]) for row in csv.DictReader(file)]
    assert found == pytest.approx(SCORES[words], abs=1e-4)


def test_a_result_folder(cli, data):
    shutil.copytree(STORED / "results", "results")
    recorded = json.loads(Path("results/metrics.json").read_text())
    assert json.loads(cli.ok("score", "results", "--json").out)["S"] == recorded["S"]
    cli.ok("report", "results")
