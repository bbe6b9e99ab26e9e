"""A result follows from the code and data as they are now."""

import csv
import json
from pathlib import Path

import pytest
from support.project import TINY, edit
from support.sounds import scores_in

from rotorear.challenge.sources import Sources, sources_of_scripts
from rotorear.detectors import detector_class

DETECTOR = """\
from dataclasses import dataclass

from rotorear.detectors.base import Detector, DetectorConfig


@dataclass(frozen=True, kw_only=True)
class Config(DetectorConfig):
    floor: float = 0.0
    gain: float = 1.0


class Det(Detector):
    settings: Config

    def front_end(self, audio):
        with open("front_end.log", "a") as log:
            print(len(audio), file=log)
        return audio.abs().clamp(min=self.settings.floor).mean(1, keepdim=True)

    def learn(self, clips, checkpoints):
        pass

    def score_windows(self, rows, conditions):
        from helper import SIGN

        return SIGN * self.settings.gain * rows[:, 0]
"""
SWEEP = ("sweep", "--out", "out")


def write_detector(folder, sign=1):
    Path(folder).mkdir()
    Path(folder, "det.py").write_text(DETECTOR)
    Path(folder, "helper.py").write_text(f"SIGN = {sign}\n")
    return f"{folder}/det.py:Det"


def column(name):
    with open("out/runs.csv") as file:
        return [row[name] for row in csv.DictReader(file)]


def test_an_edit_to_a_neighbouring_file_is_run_again(cli, data):
    flags = (*SWEEP, "--detector", write_detector("v1"))
    assert "reused" not in cli.ok(*flags).err
    [before] = column("eval_auc")
    Path("v1/unrelated.py").write_text("SIGN = 5\n")
    Path("v1/helper.py").write_text("SIGN = 1  # the louder, the worse\n")
    assert "reused" in cli.ok(*flags).err
    Path("v1/helper.py").write_text("SIGN = -1\n")
    assert "reused" not in cli.ok(*flags).err
    assert float(column("eval_auc")[0]) == 100 - float(before) != 50


def test_two_folders_keep_their_own_neighbours(cli, data):
    cli.ok(*SWEEP, "--vary", f"detector={write_detector('v1')},{write_detector('v2', -1)}")
    first, second = map(float, column("eval_auc"))
    assert first == 100 - second != 50


def test_a_neighbour_may_be_a_package_or_have_the_baselines_name(cli, data):
    name = write_detector("v1")
    Path("v1/parts").mkdir()
    Path("v1/parts/sign.py").write_text("from .two import TWO\nSIGN = 1 - TWO\n")
    Path("v1/parts/two.py").write_text("from model import TWO\n")
    Path("v1/model.py").write_text("TWO = 2\n")
    Path("v1/helper.py").write_text("import parts.sign\nSIGN = parts.sign.SIGN\n")
    cli.ok("run", "--detector", name)
    assert max(scores_in("results/Det/eval_score.csv").values()) < 0
    sources = Sources(with_package=False)
    sources.add_class(detector_class(name))
    expected = {"det.py", "helper.py", "model.py", "parts/sign.py", "parts/two.py"}
    assert sources.files.keys() == {f"detector/{file}" for file in expected}


def test_a_runs_code_includes_the_training_code_and_an_ensembles_members():
    sources = sources_of_scripts()
    sources.add_class(detector_class("ensemble"))
    members = {f"rotorear/detectors/{name}.py" for name in ("rotor", "embedding", "spectral")}
    assert {"train.py", "rotorear/training/loop.py", *members} <= sources.files.keys()
    assert "rotorear/classify/estimator.py" not in sources.files


def test_an_interrupted_sweep_does_not_resume_other_code(cli, data, edited, interrupted_after):
    with interrupted_after(4):
        assert cli(*SWEEP, *TINY).code == 130
    edited(lambda folder: edit(folder / "train.py", ".mean()", ".sqrt().mean()"))
    cli.ok(*SWEEP, *TINY)
    cli.ok("run", *TINY)
    assert scores_in("out/runs/seed=2025/eval_score.csv") == scores_in(
        "results/baseline/eval_score.csv"
    )


@pytest.mark.parametrize("split", ["train", "eval"])
@pytest.mark.parametrize("change", [("A,Back", "B,Back"), ("A,Back", "A,Front")])
def test_an_edit_to_a_manifests_groups_is_run_again(cli, data, split, change):
    rows = ["file,split,group,condition,label"]
    for path in sorted([*data.glob("train/*"), *data.glob("eval/*")]):
        rows.append(",".join([str(path), *path.stem.split("_")[:4]]))
    Path("clips.csv").write_text("\n".join(rows))
    flags = (*SWEEP, "--detector", "spectral", "--manifest", "clips.csv")
    cli.ok(*flags)
    before = scores_in(path := "out/runs/seed=2025/eval_score.csv")
    edit(Path("clips.csv"), *(f",{split},{cells}" for cells in change))
    if split == "eval":
        assert "other groups or conditions" in cli.refuses("score", "out/runs/seed=2025")
    assert "reused" not in cli.ok(*flags).err
    assert scores_in(path) != before


def test_scores_of_an_edited_eval_py_do_not_enter_s_with_earlier_ones(cli, model, edited):
    cli.ok("eval")
    edited(lambda folder: edit(folder / "eval.py", "return detector", "return -detector"))
    assert "S is undefined" in cli.ok("test").out


@pytest.mark.parametrize("method", ["front_end(self, audio)", "learn(self, clips, checkpoints)"])
def test_any_exception_is_the_error_of_one_row(cli, data, method):
    names = write_detector("v1"), write_detector("v2")
    edit(Path("v1/det.py"), f"{method}:", f"{method}:\n        1 / 0")
    assert "1 of 2 runs failed" in cli.refuses(*SWEEP, "--vary", f"detector={','.join(names)}")
    failure, success = column("error")
    assert failure.startswith("ZeroDivisionError: division by zero (det.py, line ")
    assert success == ""


def test_features_are_computed_again_only_for_a_parameter_that_they_read(cli, data):
    def rows_computed(*flags):
        Path("front_end.log").write_text("")
        cli.ok("sweep", "--detector", name, *flags)
        return sum(size for size in map(int, Path("front_end.log").read_text().split()) if size > 2)

    name = write_detector("v1")
    assert rows_computed("--vary", "gain=1,-1,2", "--out", "out") == 52
    assert float(column("eval_auc")[0]) == 100 - float(column("eval_auc")[1])
    assert rows_computed("--vary", "floor=0,1e-9", "--out", "other") == 104


def test_the_code_that_trained_a_model_stays_with_its_result(cli, model, edited):
    def code():
        cli.ok("eval")
        return json.loads(Path("results/baseline/metrics.json").read_text())["versions"]

    before = code()
    edited(lambda folder: edit(folder / "train.py", "optim.Adam(", "optim.AdamW("))
    assert code() == before
    cli.ok("train", *TINY)
    assert code()["detector_sha256"] != before["detector_sha256"]
