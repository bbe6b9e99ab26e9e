"""Detectors and results that earlier releases stored open, and score as they did."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support.project import STORED, stored_scores, unpacked
from support.sounds import RATE, hum

import rotorear
from rotorear.detectors import REGISTRY

OWN = {
    "centroid": f"{STORED}/own_centroid.py:CentroidDetector",
    "mel": f"{STORED}/own_calibrated.py:MelDetector",
    "layer": f"{STORED}/own_log_mel.py:LayerDetector",
}
MODELS = {
    "format1": ["wavenet", "spectral", "embedding", "ensemble", "centroid", "mel"],
    "format2": ["wavenet", "spectral", "embedding", "rotor", "ensemble", "orders", *OWN],
}
SOUNDS = [hum(n, shaft_hz=(140, 155)[n % 2], faulty=n > 103) for n in range(100, 106)]
CLIPS = [
    rotorear.Clip(str(n), rotorear.Recording(sound, RATE), "A", ("Back", "Front")[n % 2])
    for n, sound in enumerate(SOUNDS)
]


@pytest.mark.parametrize(
    ("version", "name"), [(v, name) for v, names in MODELS.items() for name in names]
)
def test_a_detector(tmp_path, monkeypatch, version, name):
    code = {}
    if name in OWN and version == "format1":  # which knew only registered detectors
        monkeypatch.setitem(REGISTRY, name, OWN[name])
    elif name in OWN:
        code = {"detector": OWN[name]}
    stored = rotorear.load(unpacked(f"{version}/{name}.pth", tmp_path), **code)
    rotorear.save(stored, tmp_path / "again.pth")
    for detector in (stored, rotorear.load(tmp_path / "again.pth", **code)):
        assert len(detector.trained_on) == {"format1": 24, "format2": 20}[version]
        expected = stored_scores(version)[name]
        assert rotorear.score(detector, CLIPS) == pytest.approx(expected, rel=1e-4, abs=1e-3)


def test_an_exported_detector(cli, tmp_path):
    path = unpacked("format2/wavenet.onnx", tmp_path)
    assert "A wavenet detector" in cli.ok("info", path).out
    inputs = {"audio": np.stack(SOUNDS), "condition": np.array(0)}
    [scores] = onnxruntime.InferenceSession(path).run(None, inputs)
    assert scores == pytest.approx(stored_scores("format2")["wavenet"], rel=1e-2)


def test_a_result_folder(cli, data):
    shutil.copytree(STORED / "format1/results", "results")
    recorded = json.loads(Path("results/metrics.json").read_text())
    assert json.loads(cli.ok("score", "results", "--json").out)["S"] == recorded["S"]
    cli.ok("report", "results")


def test_a_sweep(cli, data):
    shutil.copytree(STORED / "format2/sweep", "sweep")
    with open("sweep/runs.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 4
    for row in rows:
        run = Path("sweep", row["run"])
        assert json.loads(cli.ok("score", run, "--json").out)["S"] == float(row["S"])
        model = ("--model-dir", run, "--model-path", "model.pth", "--result-dir", "again")
        cli.ok("eval", *model)
        assert f"= {float(row['S']):.2f}" in cli.ok("test", *model).out
    cli.ok("report", "sweep")
    assert "2 seeds" in Path("sweep/report.html").read_text("utf-8")
