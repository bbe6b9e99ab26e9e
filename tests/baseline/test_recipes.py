"""The five top-level files are what runs, and each recipe of docs/recipes.md works."""

import json
import re
from pathlib import Path

import pytest
import torch
from support.project import ROOT, TINY, edit
from support.sounds import scores_in
from torch.utils.data import DataLoader

import rotorear
from rotorear.dataset import DroneClips

DOCS = (ROOT / "docs/recipes.md").read_text("utf-8")
RECIPES = dict(re.findall(r"^## ([^\n]+)\n[^#]*?```diff\n(.*?)```", DOCS, re.MULTILINE | re.DOTALL))
WATCHING, STOPPING = "The eval AUC after each epoch", "Early stopping"


def applied(diff):
    def apply(folder):
        for name, hunks in re.findall(r"\+\+\+ b/(\S+)\n(.*?)(?=^--- |\Z)", diff, re.M | re.S):
            for hunk in re.split(r"^@@.*\n", hunks, flags=re.MULTILINE)[1:]:
                lines = hunk.splitlines(keepends=True)
                old, new = ("".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
                edit(folder / name, old, new)

    return apply


def metrics(folder="results/baseline"):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe(cli, data, finished_run, edited, interrupted_after, title):
    assert len(re.findall(r"^[+-](?![+-]{2} )", RECIPES[title], re.MULTILINE)) <= 10
    edited(applied(RECIPES[title]))
    cli.ok("run", *TINY, "--model-dir", "straight", "--result-dir", "straight")
    scores = scores_in("straight/test_score.csv")
    as_the_baseline = scores == scores_in(finished_run / "results/baseline/test_score.csv")
    assert as_the_baseline == (title == WATCHING) or title == STOPPING
    assert metrics("straight")["chosen_by_eval"] == (title == STOPPING)
    assert len(metrics("straight")["eval_auc_by_epoch"]) == 2 * (title in (WATCHING, STOPPING))

    with interrupted_after(4):  # into the second epoch
        assert cli("train", *TINY).code == 130
    assert "Resuming after epoch 1" in cli.ok("train", *TINY, "--resume").err
    cli.ok("test")
    assert scores_in("results/baseline/test_score.csv") == scores


def test_all_the_recipes_are_found():
    assert len(RECIPES) == DOCS.count("```diff") == 8


def test_early_stopping_keeps_the_best_epoch_and_says_so(cli, data, edited):
    edited(applied(RECIPES[STOPPING].replace(">= 10", ">= 1")))
    out = cli.ok("run", *TINY, "--epochs", 30, "--lr", 0.03).out
    recorded = metrics()
    aucs = list(recorded["eval_auc_by_epoch"].values())
    assert len(recorded["training_loss"]) == len(aucs) < 30
    assert recorded["auc"]["eval"]["mean"] == max(aucs) > aucs[-1]
    assert "may have chosen this model" in out
    assert "may have chosen this model" in cli.ok("score", "results/baseline").out


def test_eval_every_watches_without_changing_the_model(cli, data, finished_run):
    said = cli.ok("run", *TINY, "--eval-every", 2).err
    recorded = metrics()
    assert recorded["eval_auc_by_epoch"] == {"2": recorded["auc"]["eval"]["mean"]}
    assert f"Epoch 2: eval AUC {recorded['auc']['eval']['mean']:.2f}" in said
    assert (recorded["chosen_by_eval"], recorded["S"]) == (
        False,
        metrics(finished_run / "results/baseline")["S"],
    )
    assert "no --eval-every" in cli.refuses("train", "--eval-every", 1, "--detector", "spectral")
    assert "is not a folder" in cli.refuses("train", *TINY, "--eval-every", 1, "--eval-dir", "no")


def test_edits_to_the_loop_and_to_scoring_reach_every_interface(cli, data, edited):
    def change(folder):
        edit(folder / "train.py", "run.log(loss,", "run.log(7.0,")
        edit(folder / "eval.py", "return detector.score", "return -detector.score")

    edited(change)
    cli.ok("run", *TINY)
    cli.ok("sweep", *TINY, "--out", "sweep")
    for folder in ("results/baseline", "sweep/runs/seed=2025"):
        assert metrics(folder)["training_loss"] == [7, 7]
        assert max(scores_in(f"{folder}/test_score.csv").values()) < 0
    assert rotorear.fit("data/train", detector="wavenet", n_mels=8, epochs=1).history == [7]


def test_a_new_keyword_is_a_parameter_of_its_annotated_type(cli, data, edited):
    def change(folder):
        keywords = "dropout: float = 0, cap: float | None = None, kernel: int = 3"
        edit(folder / "model.py", "kernel: int = 3", keywords)

    edited(change)
    cli.ok("run", *TINY, "--param", "dropout=0.1", "--param", "cap=2.5")
    assert (metrics()["settings"]["dropout"], metrics()["settings"]["cap"]) == (0.1, 2.5)
    assert "dropout must be a number" in cli.refuses("train", "--param", "dropout=much")


def test_a_model_is_refused_once_its_error_is_edited(cli, model, edited):
    edited(lambda folder: edit(folder / "model.py", ".square().mean", ".abs().mean"))
    assert "computes something else" in cli.refuses("eval")


def test_resuming_refuses_edited_code_but_not_a_comment(cli, model, edited):
    edited(lambda folder: edit(folder / "train.py", "import torch", "import torch  # mine"))
    assert "Resuming after epoch 2" in cli.ok("train", *TINY, "--epochs", 3, "--resume").err
    edited(lambda folder: edit(folder / "train.py", ".mean()", ".sum()"))
    assert "other code" in cli.refuses("train", *TINY, "--epochs", 4, "--resume")


def test_the_dataset_works_in_a_plain_data_loader(cli, data):
    exec(re.search(r"```python\n(.*?)```", DOCS, re.DOTALL)[1], {})
    train = DroneClips.from_folder("data/train", n_mels=8)
    for path in data.glob("eval/eval_A_*"):
        path.unlink()
    [batch] = DataLoader(DroneClips.from_folder("data/eval", like=train, n_mels=8), 100)
    assert batch.log_mel.shape == (8, 63, 8)
    assert batch.drone.tolist() == [1] * 8
    assert batch.direction.tolist() == [0] * 4 + [1] * 4
    assert batch.label.tolist() == [1, 1, 0, 0] * 2
    assert DroneClips.from_folder("data/test", n_mels=8)[0].label == -1
    torch.testing.assert_close(train.features(train.audio(3)), train[3].log_mel)
