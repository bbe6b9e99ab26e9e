import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from support.project import ROOT, TINY, edit
from support.sounds import scores_in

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
    (checkout / "rotorear/.ipynb_checkpoints").mkdir()
    for private in ("notes.md", "page.html", "secret.py", ".ipynb_checkpoints/api.py"):
        (checkout / "rotorear" / private).write_text("TOKEN = 1\n")
    edit(checkout / "model.py", "import torch\n", "import torch\nfrom sizes import BLOCKS\n")
    edit(checkout / "model.py", "blocks: int = 3", "blocks: int = BLOCKS")
    score = rotorear_from(checkout, "run", *TINY).partition("test = ")[2][:5]
    clean = (RESULTS / "eval_score.csv").read_bytes()
    (RESULTS / "eval_score.csv").write_bytes(
        b"\xef\xbb\xbf" + clean.replace(b",", b";").replace(b"\n", b"\r\n")
    )
    edit(checkout / "train.py", "optim.Adam(", "optim.AdamW(")
    printed = rotorear_from(checkout, "submit")
    assert "has changed since the training" in printed
    assert "regenerates both files" in printed
    assert "It used no network, and no file but its own" in printed

    out = Path("submission/baseline")
    assert (out / "eval_score.csv").read_bytes() == clean
    with zipfile.ZipFile(out / "code.zip") as archive:
        assert {"train.py", "sizes.py", "model/baseline.pth"} <= set(archive.namelist())
        assert not any(b"TOKEN" in archive.read(name) for name in archive.namelist())
        assert all(Path(name).name in printed for name in archive.namelist())
        assert b"BLOCKS" in archive.read("model.py")
        assert b"\nn_mels: 16 " in archive.read("config.yaml")
        pins = archive.read("requirements.txt").decode().lower().split()
        assert not any(str(tmp_path).encode() in archive.read(name) for name in archive.namelist())
    assert f"torch=={torch.__version__.partition('+')[0]}" in pins
    pinned = {pin.partition("==")[0] for pin in pins}
    assert {"av", "filelock", "numpy", "pyyaml", "soxr", "tqdm"} <= pinned
    assert not {"triton", "matplotlib"} & pinned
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


def test_a_detector_in_a_file_of_ones_own_runs_only_when_named_and_can_be_submitted(cli, data):
    Path("idea").mkdir()
    Path("idea/pooling.py").write_text("def pool(rows):\n    return rows.std(1)\n")
    Path("idea/mine.py").write_text(
        "from dataclasses import dataclass\n"
        "from pooling import pool\n"
        "from rotorear.detectors.base import Detector, DetectorConfig\n"
        "@dataclass(frozen=True, kw_only=True)\n"
        "class Config(DetectorConfig):\n"
        "    gain: float = 1.0\n"
        "class Loud(Detector):\n"
        "    settings: Config\n"
        "    def learn(self, clips, checkpoints):\n"
        "        self.register_buffer('usual', pool(self.rows_of(clips)).mean())\n"
        "    def score_windows(self, rows, conditions):\n"
        "        return self.settings.gain * (pool(rows) - self.usual)\n"
    )
    named = ("--detector", "idea/mine.py:Loud")
    cli.ok("run", *named, "--param", "gain=-2.5")
    assert "mine.py:Loud, which is not built in" in cli.refuses(
        "eval", "--model-dir", "model/Loud", "--model-path", "Loud.pth"
    )
    assert "no file" in cli.refuses("run", "--detector", "nowhere.py:Loud")
    assert "not a subclass" in cli.refuses("run", "--detector", "idea/mine.py:Config")
    assert "has changed" not in cli.ok("submit", *named).out
    with zipfile.ZipFile("submission/Loud/code.zip") as archive:
        assert {"detector/mine.py", "detector/pooling.py"} <= set(archive.namelist())
        assert b'"gain": -2.5' in archive.read("config.yaml")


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
