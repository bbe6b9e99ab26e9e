"""Classifiers that earlier releases stored open, and give the probabilities that they did."""

import csv
from pathlib import Path

import pytest
from support.project import stored_scores, unpacked
from support.sounds import forest, write, write_classes


@pytest.mark.parametrize("version", ["format1", "format2"])
@pytest.mark.parametrize("words", ["classifier", "classifier --fast"])
def test_a_classifier(cli, tmp_path, version, words):
    for n, saw in enumerate((0, 0.02, 0.05, 1)):
        write(Path(f"new/{n}.wav"), forest(n, saw), 12000)
    model, flags = unpacked(f"{version}/classifier.pth", tmp_path), words.split()[1:]
    cli.ok("classify", "predict", "new", "--model", model, "--out", "out.csv", *flags)
    with open("out.csv") as file:
        probabilities = [float(row["probability"]) for row in csv.DictReader(file)]
    expected = stored_scores(version)[words]
    assert probabilities == pytest.approx(expected, abs=1e-4)
    assert probabilities == pytest.approx(expected, rel=0.05)


def test_eval_knows_the_training_clips_of_a_model_without_signatures(cli, tmp_path):
    model = unpacked("format2/classifier.pth", tmp_path)
    assert "No clip is left" in cli.refuses(
        "classify", "eval", write_classes(Path("clips")), "--model", model
    )
