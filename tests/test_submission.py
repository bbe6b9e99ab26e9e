import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from conftest import ROOT, TINY, edit
from sounds import scores_in

from rotorear.challenge.scorefiles import write_scores

RESULTS = Path("results/baseline")


def rotorear_from(checkout, *words):
    command = [sys.executable, "-m", "rotorear", *map(str, words)]
    ran = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(checkout)}, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.fixture
def scored(cli, model):
    cli.ok("eval")
    cli.ok("test")


def test_a_submission_carries_the_users_edits_and_is_proved(cli, data, checkout, tmp_path):
    (checkout / "sizes.py").write_text("BLOCKS = 2\n")
    (checkout / "secrets_of_mine.py").write_text("TOKEN = 1\n")
    edit(checkout / "model.py", "import torch\n", "import torch\nfrom sizes import BLOCKS\n")
    edit(checkout / "model.py", "blocks: int = 3", "blocks: int = BLOCKS")
    score = rotorear_from(checkout, "run", *TINY).partition("test = ")[2][:5]
    clean = (RESULTS / "eval_score.csv").read_bytes()
    (RESULTS / "eval_score.csv").write_bytes(
        b"\xef\xbb\xbf" + clean.replace(b",", b";").replace(b"\n", b"\r\n")
    )
    assert "regenerates both files" in rotorear_from(checkout, "submit")

    out = Path("submission/baseline")
    assert (out / "eval_score.csv").read_bytes() == clean
    with zipfile.ZipFile(out / "code.zip") as archive:
        assert {"train.py", "sizes.py", "model/baseline.pth"} <= set(archive.namelist())
        assert "secrets_of_mine.py" not in archive.namelist()
        assert b"BLOCKS" in archive.read("model.py")
        assert b"\nn_mels: 16 " in archive.read("config.yaml")
        pins = archive.read("requirements.txt").decode().lower().split()
        assert not any(str(tmp_path).encode() in archive.read(name) for name in archive.namelist())
    assert f"torch=={torch.__version__.partition('+')[0]}" in pins
    required = {
        line.partition(">")[0] for line in (ROOT / "requirements.txt").read_text().lower().split()
    }
    assert not any(pin.startswith("triton") for pin in pins)
    assert required - {"pandas"} <= {pin.partition("==")[0] for pin in pins}
    draft = (out / "report/draft.md").read_text("utf-8")
    for fact in (f"S = {score}", "20 healthy training clips", "(1): Block", "n_mels 16"):
        assert fact in draft
    for name in ("roc", "distributions", "training"):
        assert (out / f"report/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "not empty" in cli.refuses("submit")


def test_the_guides_detector_runs_and_can_be_submitted(cli, data, checkout):
    example = ROOT / "docs/examples/centroid.py"
    line = '"centroid": "rotorear.detectors.centroid:CentroidDetector",'
    assert line in (ROOT / "docs/own-detector.md").read_text("utf-8")
    shutil.copy(example, checkout / "rotorear/detectors")
    edit(checkout / "rotorear/detectors/__init__.py", "REGISTRY = {", "REGISTRY = {" + line)
    assert "S = " in rotorear_from(checkout, "run", "--detector", "centroid")
    rotorear_from(checkout, "submit", "--detector", "centroid")
    assert "distance of its line spectrum" in Path("submission/centroid/report/draft.md").read_text(
        "utf-8"
    )


def test_scores_of_another_model_are_refused(cli, scored):
    cli.ok("train", *TINY, "--seed", 1)
    assert "eval_score.csv is stale" in cli.refuses("submit")


def test_the_proof_catches_one_changed_score(cli, scored):
    scores = scores_in(RESULTS / "eval_score.csv")
    scores["eval_B_Back_normal_000001"] *= 1.01
    write_scores(RESULTS / "eval_score.csv", scores)
    assert cli.refuses("submit").endswith("again.\n  eval_B_Back_normal_000001\n")
    assert list(Path("submission").iterdir()) == []


def test_incomplete_scores_are_refused(cli, scored):
    write_scores(
        RESULTS / "test_score.csv", dict(list(scores_in(RESULTS / "test_score.csv").items())[1:])
    )
    assert "1 missing" in cli.refuses("submit")
    (RESULTS / "test_score.csv").unlink()
    assert "needs both score files" in cli.refuses("submit")


def test_a_model_that_has_heard_a_test_clip_is_refused(cli, data):
    shutil.copy(data / "test/test_A_Back_000000.wav", data / "train/train_A_Back_normal_9.wav")
    for command in ("train", "eval", "test"):
        printed = cli.ok(command, *TINY).out
    assert "In the test result, 1 clips are copies of training clips" in printed
    assert "train_A_Back_normal_9 is test_A_Back_000000" in cli.refuses("submit")


def test_a_model_that_names_an_eval_clip_is_refused(cli, model):
    content = torch.load(model, weights_only=True)
    content["trained_on"]["eval_C_Back_normal_000007"] = "0"
    torch.save(content, model)
    cli.ok("eval")
    cli.ok("test")
    assert "eval_C_Back_normal_000007" in cli.refuses("submit")
