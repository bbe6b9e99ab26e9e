"""A score is of one model on one data set, and no file or result is lost."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support.project import QUICK, TINY
from support.sounds import hum, scores_in, write

from rotorear.challenge import job
from rotorear.challenge.scorefiles import write_scores
from rotorear.cli import main

RESULTS = Path("results/baseline")


def figures(cli, folder=RESULTS):
    return json.loads(cli.ok("score", folder, "--json").out)


def replace_a_clip(data, split):
    write(next((data / split).iterdir()), hum(999))


@pytest.mark.parametrize("resaved", [False, True])
def test_scores_are_not_held_against_other_clips(cli, model, data, resaved):
    for command in ("eval", "test"):
        cli.ok(command)
    if resaved:
        rounded = {name: round(x, 4) for name, x in scores_in(RESULTS / "eval_score.csv").items()}
        write_scores(RESULTS / "eval_score.csv", rounded)
    before = figures(cli)["S"]
    shutil.copytree(data.rename("copy"), data, copy_function=shutil.copy)
    assert figures(cli)["S"] == before > 0

    replace_a_clip(data, "eval")
    for command in (("score", RESULTS), ("report", RESULTS), ("submit",)):
        assert "eval_score.csv is of other clips" in cli.refuses(*command)
    assert "S is undefined: results/baseline/eval_score.csv is of other" in cli.ok(
        "test"
    ).out.replace("\\", "/")
    assert (
        json.loads(cli.ok("score", RESULTS, "--json", "--eval-dir", "copy/eval").out)["S"] == before
    )


def test_other_labels_need_the_clips_to_vouch_for_them(cli, model, data):
    cli.ok("test")
    labels = data / "test_labels_sorted.csv"
    labels.write_text(labels.read_text().replace("anomaly,PC1", "normal,N", 1))
    assert "labels have changed" in cli.ok("score", RESULTS).out
    shutil.rmtree(data / "test")
    assert "other labels" in cli.refuses("score", RESULTS)


@pytest.mark.parametrize("writes", [0, 1])
def test_an_interrupted_rerun_leaves_no_s_of_two_models(cli, data, monkeypatch, writes):
    cli.ok("run", *TINY)
    before, real, allowed = figures(cli), job.write_file, iter(range(writes))

    def write_file(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        real(*arguments)

    monkeypatch.setattr(job, "write_file", write_file)
    assert cli("run", *TINY, "--seed", 1).code == 130
    assert len(list(RESULTS.glob("*.csv"))) == writes
    assert figures(cli, RESULTS / "earlier/1") == before


def test_each_result_records_its_settings_and_an_earlier_one_is_kept(cli, data):
    for seed in (1, 1, 2):
        cli.ok("run", *TINY, "--seed", seed, "--param", "blocks=1")
    records = [json.loads(path.read_text()) for path in sorted(RESULTS.rglob("metrics.json"))]
    assert [(r["settings"]["seed"], r["settings"]["blocks"]) for r in records] == [(1, 1), (2, 1)]
    assert records[0]["training_data"] == records[1]["training_data"]
    assert records[0]["training_data"]["clips"] == 20
    assert {"rotorear", "python", "torch"} <= records[0]["versions"].keys()


def test_score_files_of_other_code_are_kept(cli, model):
    RESULTS.mkdir(parents=True)
    (RESULTS / "eval_score.csv").write_text("theirs")
    cli.ok("eval")
    assert (RESULTS / "earlier/1/eval_score.csv").read_text() == "theirs"


def test_a_result_with_skipped_clips_has_figures_but_cannot_be_submitted(cli, model, data):
    (data / "test/test_A_Back_000000.wav").write_text("broken")
    cli.ok("eval")
    score = cli.ok("test", "--skip-bad").out.partition("test = ")[2][:5]
    out = cli.ok("score", RESULTS).out
    assert f"test = {score}" in out
    assert "1 unusable files are left out.\n  test_A_Back_000000" in out
    cli.ok("report", RESULTS)
    assert "a score for every clip" in cli.refuses("submit")


def test_an_output_never_replaces_a_file_of_another_kind(cli, model, labelled, few_draws):
    for n in range(3):
        write(Path(f"{n}.wav"), hum(n, seconds=30))
    cli.ok("enroll", "1.wav", "2.wav", "--model", "drone.pth")
    cli.ok("classify", "train", labelled, "--model", "c.pth", *QUICK, "--trees", 5, "--epochs", 1)
    cli.ok("eval")
    Path("paper.pdf").write_text("%PDF mine")
    scan = ("scan", "1.wav", "--model", "drone.pth")
    predict = ("classify", "predict", labelled, "--model", "c.pth", "--out")
    evaluate = ("classify", "eval", labelled, "--model", "c.pth", "--plot")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for words in [
        (*scan, "--csv", "0.wav"),
        (*scan, "--html", "drone.pth"),
        ("enroll", "--model", "0.wav", "1.wav", "2.wav"),
        ("train", *TINY, "--model-dir", ".", "--model-path", "0.wav"),
        (*predict, labelled / "metadata.csv"),
        (*evaluate, "paper.pdf"),
        ("report", RESULTS, "--out", RESULTS / "eval_score.csv"),
    ]:
        assert "is left as it is" in cli.refuses(*words), words
    assert "two outputs" in cli.refuses(*scan, "--csv", "new", "--html", "./new")
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
    for _ in range(2):  # but it does replace its own
        assert "error" not in cli(*scan, "--csv", "t.csv", "--html", "p.html").err
        cli.ok(*predict, "labels.csv")


def test_two_runs_at_once_lose_no_model(cli, data):
    def run(seed):
        codes.append(main(["run", *map(str, TINY), "--seed", str(seed)]))

    codes, threads = [], [threading.Thread(target=run, args=[seed]) for seed in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert codes == [0, 0, 0]
    assert len({path.read_bytes() for path in Path("model").rglob("*.pth")}) == 3
    records = [json.loads(path.read_text()) for path in RESULTS.rglob("metrics.json")]
    assert sorted(record["settings"]["seed"] for record in records) == [0, 1, 2]
    assert not list(Path().rglob(".*"))


def test_an_interrupted_run_can_be_resumed_after_another_has_trained(cli, data, interrupted_after):
    with interrupted_after(4):  # into the second epoch
        assert cli("train", *TINY).code == 130
    assert "interrupted run is kept" in cli.ok("train", *TINY, "--seed", 1).err
    assert "is kept as model/baseline/checkpoints" not in cli.ok("train", *TINY, "--seed", 2).err
    assert "Resuming after epoch 1" in cli.ok("train", *TINY, "--resume").err


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without telling it")
def test_sigterm_leaves_no_staging_files(tmp_path):
    with subprocess.Popen([sys.executable, "-m", "rotorear", "simulate", tmp_path]) as child:
        while child.poll() is None and not any(tmp_path.glob(".*/train")):
            time.sleep(0.02)
        child.send_signal(signal.SIGTERM)
    assert (child.returncode, list(tmp_path.iterdir())) == (143, [])
