"""train, eval, test and run, on good input and on what users really bring."""

import errno
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support.project import ROOT, TINY, edit
from support.sounds import hum, scores_in, write

RESULTS = Path("results/baseline")
NORMAL = "eval_A_Back_normal_000000"


def script(name, *words, root=ROOT):
    command = [sys.executable, root / name, *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True)


def test_the_three_scripts_do_what_run_does_from_any_directory(cli, data, finished_run):
    assert script("train.py", *TINY).stderr.splitlines()[-1].startswith("Saved the model")
    assert "drone A   drone B" in script("eval.py", "--device", "cpu").stdout
    printed = script("test.py", "--device", "cpu").stdout
    figures = json.loads((RESULTS / "metrics.json").read_text())
    means = {name: aucs["mean"] for name, aucs in figures["auc"].items()}
    assert figures["S"] == pytest.approx(0.3 * means["eval"] + 0.7 * means["test"])
    assert f"= {figures['S']:.2f}" in printed
    assert "unseen faults" in printed
    assert "published" not in printed
    for split in ("eval", "test"):
        content = (RESULTS / f"{split}_score.csv").read_bytes()
        assert content == (finished_run / RESULTS / f"{split}_score.csv").read_bytes()
        assert content.startswith(b"File,Score\n")
        assert b"\r" not in content
        names = list(scores_in(RESULTS / f"{split}_score.csv"))
        assert names == [path.stem for path in sorted((data / split).iterdir())]


def test_edits_are_what_trains_even_in_a_copy_of_train_py(cli, data, checkout):
    edit(shutil.copy(checkout / "train.py", checkout / "mine.py"), "log(loss,", "log(7.0,")
    edit(checkout / "model.py", "blocks: int = 3", "blocks: int = 2")
    script("mine.py", *TINY, root=checkout)
    content = torch.load("model/baseline/baseline.pth", weights_only=True)
    state = content["state"]
    assert content["history"] == [7, 7]
    assert {key.split(".")[1] for key in state if key.startswith("blocks")} == {"0", "1"}
    cli.ok("eval")  # its size is saved with it


def test_a_model_whose_code_now_computes_something_else_is_refused(cli, model, checkout):
    cli.ok("eval", "--device", "cpu")
    before, source = (RESULTS / "eval_score.csv").read_bytes(), checkout / "model.py"
    renamed = source.read_text("utf-8").replace("tanh_conv", "filter").replace("Block", "Layer")
    source.write_text(f"{renamed}# A comment.\n", "utf-8")
    script("eval.py", "--device", "cpu", root=checkout)
    edit(source, "nn.Tanh()", "nn.Softsign()")
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        script("eval.py", root=checkout)
    assert "computes something else" in refusal.value.stderr
    assert (RESULTS / "eval_score.csv").read_bytes() == before


def test_parameters_come_from_yaml_and_flags_and_are_saved(cli, data):
    Path("mine.yaml").write_text("params:\n  blocks: 2\n  widen: 3\n")
    cli.ok("train", *TINY, "--config", "mine.yaml", "--param", "widen=1")
    content = torch.load("model/baseline/baseline.pth", weights_only=True)
    assert content["state"]["blocks.1.residual.1.weight"].shape == (16, 16, 1)
    assert "blocks.2.residual.1.weight" not in content["state"]
    cli.ok("eval")
    assert "trained with blocks 2, not 3" in cli.refuses("eval", "--param", "blocks=3")
    assert "Did you mean 'blocks'" in cli.refuses("train", "--param", "block=3")
    assert "blocks must be a whole number" in cli.refuses("train", "--param", "blocks=x")
    assert "blocks must lie between" in cli.refuses("train", "--param", "blocks=0")


def test_help_loads_no_heavy_library():
    program = (
        "import sys, rotorear.cli as c\n"
        "try: c.main(['train', '--help'])\n"
        "except SystemExit: assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    assert "--n-mels" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_scoring_loads_neither_the_compiler_nor_scikit_learn(cli, model):
    program = (
        "import sys, rotorear.cli as c\n"
        "assert c.main(['eval']) == 0\n"
        "print({'torch._dynamo', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("set()\n")


def test_no_s_without_labels_or_eval_scores_and_the_reason_is_given(cli, model, data):
    assert "run eval.py" in cli.ok("test").out
    cli.ok("eval")
    with zipfile.ZipFile("labels.zip", "w") as archive:
        archive.write(data / "test_labels_sorted.csv", "test_labels_sorted.csv")
    (data / "test_labels_sorted.csv").unlink()
    assert "S is undefined: no test labels" in cli.ok("test").out
    assert "S = " in cli.ok("test", "--test-labels", "labels.zip").out


def test_eval_scores_of_another_model_do_not_enter_s(cli, model):
    cli.ok("eval")
    cli.ok("train", *TINY, "--seed", 1)
    assert "S is undefined: this model has no" in cli.ok("test").out


def test_labels_of_other_clips_are_refused_if_chosen_and_explained_if_found(cli, model, data):
    labels = data / "test_labels_sorted.csv"
    labels.write_text(labels.read_text().replace("test_B", "test_Z"))
    assert "test_B_Back_000000" in cli.refuses("test", "--test-labels", labels)
    assert "no label for 8 of the test clips" in cli.ok("test").out


def test_clutter_sub_folders_and_unusual_paths_change_nothing(cli, model, data, finished_run):
    folder = (data / "eval").rename(data / "평가 évaluation")
    (folder / "more/__MACOSX").mkdir(parents=True)
    (folder / f"{NORMAL}.wav").rename(folder / "more" / f"{NORMAL}.WAV")
    for junk in (".DS_Store", "._x.wav", "Thumbs.db", "README.md", "more/__MACOSX/x.wav"):
        (folder / junk).write_bytes(b"junk")
    cli.ok("eval", "--eval-dir", folder, "--result-dir", "new/결과", "--device", "cpu")
    expected = (finished_run / RESULTS / "eval_score.csv").read_bytes()
    assert Path("new/결과/eval_score.csv").read_bytes() == expected


def test_a_long_clip_scores_the_mean_of_its_windows(cli, model, data):
    for number, sound in enumerate([hum(1), hum(2), np.r_[hum(1), hum(2)]]):
        write(data / f"eval/eval_d_Up_Abnormal_{number}.wav", sound)
    out = cli.ok("eval").out
    first, second, both = (
        scores_in(RESULTS / "eval_score.csv")[f"eval_d_Up_Abnormal_{n}"] for n in range(3)
    )
    assert both == pytest.approx((first + second) / 2, rel=1e-5)
    assert "drone D has only faulty clips" in out
    assert "S is undefined: in eval, drone D has only faulty" in cli.ok("test").out


@pytest.mark.parametrize(
    ("command", "name", "message"),
    [
        ("train", "train/my flight.wav", "rotorear enroll"),
        ("train", "train/train_A_Back_anomaly_9.wav", "only healthy train clips"),
        ("train", "train/eval_A_Back_normal_9.wav", "only healthy train clips"),
        ("train", "train/test_A_Back_9.wav", "only healthy train clips"),
        ("eval", f"eval/again/{NORMAL}.flac", "more than once"),
        ("test", "test/train_A_Back_normal_9.wav", "only test clips"),
    ],
)
def test_clips_that_do_not_belong_are_refused_by_name(cli, model, data, command, name, message):
    write(data / name, hum(0))
    refusal = cli.refuses(command)
    assert message in refusal
    assert Path(name).stem in refusal


def test_run_refuses_an_eval_clip_renamed_as_a_training_clip(cli, data):
    shutil.copy(data / f"eval/{NORMAL}.wav", data / "train/train_A_Back_normal_9.wav")
    assert f"train_A_Back_normal_9 is {NORMAL}" in cli.refuses("run", *TINY)


@pytest.mark.parametrize("command", ["train", "eval", "test"])
def test_bad_audio_is_listed_before_anything_is_written(cli, model, data, command):
    stem = data / command / f"{command}_A_Back_normal"
    Path(f"{stem}_91.wav").touch()
    Path(f"{stem}_92.wav").write_text("not audio")
    write(Path(f"{stem}_93.wav"), np.zeros(32000))
    write(Path(f"{stem}_94.wav"), np.r_[hum(0), np.nan], subtype="FLOAT")
    write(Path(f"{stem}_95.wav"), np.r_[hum(0), np.inf], subtype="FLOAT")
    write(Path(f"{stem}_96.wav"), hum(0, seconds=0.5))
    write(Path(f"{stem}_97.wav"), np.zeros(0))
    reasons = [
        "is empty",
        "cannot be decoded",
        "is silent",
        "has NaN",
        "has NaN",
        "lasts 0.5",
        "is empty",
    ]
    before = model.read_bytes()
    refusal = cli.refuses(command, *TINY)
    assert not Path("results").exists()
    assert model.read_bytes() == before
    skipped = cli.ok(command, *TINY, "--skip-bad").err
    for number, reason in enumerate(reasons, 91):
        assert f"{number}.wav: {reason}" in refusal
        assert f"{number}.wav: {reason}" in skipped


def test_missing_things_come_with_advice(cli, data):
    assert "Train one first" in cli.refuses("eval")
    assert "rotorear download" in cli.refuses("train", "--train-dir", "nowhere")
    Path("empty").mkdir()
    assert "no audio files" in cli.refuses("train", "--train-dir", "empty")
    assert "Choose from wavenet" in cli.refuses("train", "--detector", "wavnet")
    assert "Cannot read none.yaml" in cli.refuses("train", "--config", "none.yaml")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_damaged_and_foreign_models_are_refused(cli, model):
    good, content = model.read_bytes(), torch.load(model, weights_only=True)
    middle = len(good) // 2
    for damaged in (b"", b"text", good[:middle], good[:middle] + bytes(999) + good[middle + 999 :]):
        model.write_bytes(damaged)
        assert "baseline.pth is damaged" in cli.refuses("eval")
    for foreign, message in [
        (Trap(), "not written by rotorear"),
        (torch.nn.Linear(2, 2).state_dict(), "neither a rotorear nor an official model"),
        (content | {"rotorear_format": 99}, "newer rotorear"),
    ]:
        torch.save(foreign, model)
        assert message in cli.refuses("eval")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("flags", [("--n-mels", 24), ("--hop-length", 256), ("--sr", 22050)])
def test_the_network_fits_the_features_and_the_model_remembers_them(cli, data, flags):
    cli.ok("train", *TINY, *flags)
    cli.ok("eval")
    alone = scores_in(RESULTS / "eval_score.csv")
    cli.ok("eval", *flags)
    assert scores_in(RESULTS / "eval_score.csv") == alone
    assert f"{flags[1]}, not {2 * flags[1]}" in cli.refuses("eval", flags[0], 2 * flags[1])


def test_impossible_features_are_explained(cli, data):
    assert "shorter hop" in cli.refuses("train", "--hop-length", 4000)
    assert "win_length" in cli.refuses("train", "--n-fft", 512)


def test_without_a_gpu_the_cpu_is_used_and_named(cli, model, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "running on the CPU" in cli.ok("eval", "--gpu", 7).err
    assert "no CUDA GPU" in cli.refuses("eval", "--device", "cuda")


def test_a_gpu_that_is_not_there_brings_the_list_of_those_that_are(cli, model, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"Card{index}")
    assert "no GPU 7. Choose one with --gpu: 0 (Card0), 1 (Card1)" in cli.refuses(
        "eval", "--gpu", 7
    )


def test_an_unwritable_folder_is_refused_before_training(cli, data, monkeypatch):
    Path("file").touch()
    assert "Cannot write in" in cli.refuses("train", "--model-dir", "file/models")

    def read_only(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "touch", read_only)  # root ignores mode bits
    outcome = cli("train")
    assert "Permission denied" in outcome.err
    assert "Training" not in outcome.err


@pytest.mark.parametrize(
    ("fault", "code"), [(OSError(errno.ENOSPC, "No space"), 2), (KeyboardInterrupt, 130)]
)
def test_a_failed_write_leaves_the_old_files_whole(cli, model, monkeypatch, fault, code):
    cli.ok("eval")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def fail(_):
        raise fault

    monkeypatch.setattr(os, "fsync", fail)
    assert cli("train", *TINY, "--seed", 1).code == code
    assert cli("eval").code == code
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_earlier_models_are_kept(cli, model):
    versions = [model.read_bytes()]
    for seed in (1, 2):
        cli.ok("train", *TINY, "--seed", seed)
        versions.append(model.read_bytes())
    kept = [model.with_name(f"baseline.{n}.pth").read_bytes() for n in (1, 2)]
    assert kept == versions[:2]
    assert len(set(versions)) == 3
