"""Classifiers that earlier releases stored open, and give the probabilities that they did."""

import csv
from pathlib import Path

import pytest
from support.project import stored_scores, unpacked
from support.sounds import forest, write


@pytest.mark.parametrize("version", ["format1", "format2"])
@pytest.mark.parametrize("words", ["classifier", "classifier --fast"])
def test_a_classifier(cli, tmp_path, version, words):
    for n, saw in enumerate((0, 0.02, 0.05, 1)):
        write(Path(f"new/{n}.wav"), forest(n, saw), 12000)
    model, flags = unpacked(f"{version}/classifier.pth", tmp_path), words.split()[1:]
    cli.ok("classify", "predict", "new", "--model", model, "--out", "out.csv", *flags)
    with open("out.csv") as file:
        found = [float(row["probability"]) for row in csv.DictReader(file)]
    expected = stored_scores(version)[words]
    assert found == pytest.approx(expected, abs=1e-4)
    assert found == pytest.approx(expected, rel=0.05)
