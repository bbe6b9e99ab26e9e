import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support.project import TINY
from support.sounds import hum, scores_in, write

import rotorear
from rotorear.challenge.scorefiles import write_scores

RUNS = ("results/baseline", "results/spectral")
LOUDNESS = """\
import pathlib
from rotorear import Detector


class Loud(Detector):
    def learn(self, clips, checkpoints):
        pass

    def score_windows(self, audio, conditions):
        {also}
        return {score}
"""


def own_run(cli, folder, score, *flags, also=""):
    Path(folder).mkdir()
    Path(folder, "loud.py").write_text(LOUDNESS.format(score=score, also=also))
    places = ("--result-dir", folder, "--model-dir", folder)
    cli.ok("run", "--detector", f"{folder}/loud.py:Loud", *places, *flags)
    return f"{folder}/loud.py:Loud"


@pytest.fixture
def runs(cli, model):
    for command in ("eval", "test"):
        cli.ok(command)
    cli.ok("run", "--detector", "spectral")


def fused(split="test"):
    return np.array(list(scores_in(f"results/fused/{split}_score.csv").values()))


def test_members_count_in_standard_deviations_of_their_training_scores(cli, runs, data):
    assert "S = " in cli.ok("fuse", *RUNS, "--weights", 3, 1).out
    expected = 0
    for name, weight in (("baseline", 0.75), ("spectral", 0.25)):
        member = rotorear.load(f"model/{name}/{name}.pth")
        healthy = rotorear.score(member, "data/train").reshape(4, 5)
        variances = healthy.var(1, ddof=1, keepdims=True)
        spreads = np.sqrt((4 * variances + 30 * variances.mean()) / 34)  # small groups share theirs
        scores = rotorear.score(member, "data/test").reshape(4, 4)
        expected += weight * (scores - healthy.mean(1, keepdims=True)) / spreads
    np.testing.assert_allclose(fused(), expected.ravel(), rtol=1e-3, atol=1e-3)


def test_it_is_taken_like_any_other_detector(cli, runs):
    cli.ok("train", *TINY, "--seed", 1)  # the run's own model is now baseline.1.pth
    cli.ok("fuse", *RUNS)
    before = fused()
    for name in ("model/baseline", "model/spectral", "results/fused"):
        shutil.rmtree(name)
    for command in ("eval", "test"):
        cli.ok(command, "--detector", "fused")
    np.testing.assert_array_equal(fused(), before)
    detector = rotorear.load("model/fused/fused.pth")
    np.testing.assert_array_equal(rotorear.score(detector, "data/test"), before)
    assert len(rotorear.embed(detector, "data/test")) == 16
    assert "Its members are wavenet, spectral" in cli.ok("info", "model/fused/fused.pth").out
    cli.ok("report", "results/fused", *RUNS)
    assert "`rotorear fuse` makes it" in cli.refuses("train", "--detector", "fused")


def test_no_eval_or_test_clip_enters_the_model(cli, data):
    states = []
    for seed in (100, 101):
        write(data / "eval/eval_A_Back_normal_000000.wav", 5 * hum(seed))
        write(data / "test/test_A_Back_000000.wav", 5 * hum(seed + 10))
        cli.ok("run", "--detector", "spectral")
        cli.ok("fuse", "results/spectral")
        state = torch.load("model/fused/fused.pth")["state"]
        states.append([state["centres"].tolist(), state["spreads"].tolist()])
    assert states[0] == states[1]


def test_users_classes_are_fused_when_named_and_the_submission_says_what_it_needs(cli, data):
    cached = Path("hub/models--nobody--tiny/config.json").absolute()
    cached.parent.mkdir(parents=True)
    for path in (cached, table := Path("table.txt").absolute()):
        path.write_text("1")
    reads = f"pathlib.Path({str(cached)!r}).read_text(), open({str(table)!r}).close()"
    members = [
        own_run(cli, "v1", "1e-6 * audio.std(1)", also=reads),
        own_run(cli, "v2", "audio.abs().amax(1)", "--sr", 8000, "--param", "window_seconds=1"),
    ]
    assert "name it with --members" in cli.refuses("fuse", "v1", "v2")
    named = ("--members", ",".join(members))
    cli.ok("fuse", "v1", "v2", *named)
    assert 1 < fused().std() < 10
    assert "name it with --members" in cli.refuses("eval", "--detector", "fused")
    out = cli.ok("submit", "--detector", "fused", *named).out
    needs = f"needs:\n  nobody/tiny, which it will download from Hugging Face\n  the file {table}\n"
    assert needs in out
    with zipfile.ZipFile("submission/fused/code.zip") as archive:
        assert {"detector/loud.py", "detector2/loud.py", "NEEDS.txt"} <= set(archive.namelist())


def test_what_cannot_be_fused_is_refused(cli, runs, data):
    assert "for each of the 2 runs" in cli.refuses("fuse", *RUNS, "--weights", 1)
    assert "above 0" in cli.refuses("fuse", *RUNS, "--weights", 1, "nan")
    constant = own_run(cli, "constant", "audio.std(1) * 0")
    assert "one score" in cli.refuses("fuse", *RUNS, "constant", "--members", constant)
    for split, message in (("train", "trained on other clips"), ("eval", "on the same data")):
        other = shutil.copytree(data / split, Path("other", split))
        write(min(other.iterdir()), hum(999))
        places = ("--result-dir", split, "--model-dir", split, f"--{split}-dir", other)
        cli.ok("run", "--detector", "spectral", *places)
        assert message in cli.refuses("fuse", RUNS[0], split)
    assert not Path("model/fused/fused.pth").exists()


def test_the_runs_data_is_found_where_they_had_it(cli, data):
    data.rename("elsewhere")
    cli.ok("run", "--detector", "spectral", "--data-dir", "elsewhere")
    cli.ok("fuse", "results/spectral")
    assert json.loads(Path("results/fused/metrics.json").read_text())["S"] == 100


def test_averaged_score_files_are_pointed_here(cli, runs):
    Path("mean").mkdir()
    for name in ("eval_score.csv", "test_score.csv"):
        first, second = (scores_in(f"{run}/{name}") for run in RUNS)
        write_scores(Path("mean", name), {clip: first[clip] + second[clip] for clip in first})
    for command in (("submit", "--result-dir", "mean"), ("fuse", "mean")):
        assert "No model made" in (refusal := cli.refuses(*command))
        assert "fuse" in refusal
