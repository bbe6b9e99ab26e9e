from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import ROOT, TINY

import rotorear
from rotorear.config import KEY_TYPES, descriptions, load_settings
from rotorear.errors import RotorearError

OFFICIAL = {
    "train_dir": "./data/train",
    "eval_dir": "./data/eval",
    "test_dir": "./data/test",
    "result_dir": "./results/baseline",
    "model_dir": "./model/baseline",
    "model_path": "baseline.pth",
    "epochs": 100,
    "batch_size": 64,
    "lr": "1e-3",
    "gpu": 7,
    "n_workers": 4,
    "sr": 16000,
    "n_fft": 1024,
    "win_length": 1024,
    "hop_length": 512,
    "n_mels": 128,
    "power": 2.0,
}


def config(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    return tmp_path / "mine.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_official_settings_are_the_defaults_but_for_the_gpu(tmp_path, encoding):
    text = "".join(f"{key}: {value}\r\n" for key, value in OFFICIAL.items())
    theirs, ours = load_settings(config(tmp_path, text, encoding)), load_settings()
    assert [key for key in KEY_TYPES if getattr(theirs, key) != getattr(ours, key)] == ["gpu"]
    assert (ours.gpu, ours.lr, ours.seed) == (0, 0.001, 2025)


def test_all_official_flags_are_taken(cli, data):
    values = OFFICIAL | {"epochs": 1, "n_mels": 16, "device": "cpu"}
    cli.ok("train", *(f"--{key.replace('_', '-')}={value}" for key, value in values.items()))
    assert Path("model/baseline/baseline.pth").is_file()


def test_flags_override_the_file_which_overrides_the_defaults(tmp_path):
    settings = load_settings(config(tmp_path, "epochs: 3\nseed: 010\ntrain_dir: 2025"), epochs=4)
    assert (settings.epochs, settings.seed, settings.train_dir) == (4, 10, Path("2025"))
    assert settings.chosen == {"epochs", "seed", "train_dir"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs: 3", "'epocs'. Did you mean 'epochs'"),
        ("batch-size: 3", "Did you mean 'batch_size'"),
        ("epochs: many", "epochs must be a whole number.*'many'"),
        ("epochs: 0", "epochs must be a whole number from 1"),
        ("epochs: 2.5", "epochs must be a whole number"),
        ("epochs:", "epochs must be"),
        ("lr: -1", "lr must be a number above 0"),
        ("lr: nan", "lr must be a number above 0"),
        ("precision: fp8", "precision must be auto, fp32 or bf16"),
        ("resume: maybe", "resume must be true or false"),
        ("train_dir:", "train_dir must be a path"),
        ("epochs: [1, 2]", "line 1: epochs takes one plain value"),
        ("epochs: 1\nepochs: 2", "line 2: epochs is set twice"),
        ("epochs = 3", "key: value"),
        ("epochs: 3\n\tlr: 1", "not valid YAML"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(RotorearError, match=f"mine.yaml.*{message}"):
        load_settings(config(tmp_path, text))


@given(st.sampled_from(sorted(KEY_TYPES)), st.text(max_size=12))
def test_any_text_gives_a_value_of_the_right_type_or_a_message(key, text):
    try:
        outcome = getattr(load_settings(**{key: text}), key)
    except RotorearError as error:
        outcome = error
    assert isinstance(outcome, tuple if key == "members" else KEY_TYPES[key]) or key in str(outcome)


def test_every_setting_has_its_comment():
    assert descriptions().keys() == KEY_TYPES.keys() | {"params"}


def test_each_detector_has_its_own_folders():
    settings = load_settings(detector="spectral")
    assert settings.model_file == Path("model/spectral/spectral.pth")
    assert settings.result_dir == Path("results/spectral")


def test_a_key_is_suggested_only_when_it_is_close(cli, data):
    refusal = cli.refuses("train", "--param", "loss=l1")
    assert ("Did you mean" in refusal, "blocks, kernel" in refusal) == (False, True)


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.yaml", "wb") as file:
        file.truncate(2**28)
    with pytest.raises(RotorearError, match="past the limit"):
        load_settings(tmp_path / "huge.yaml")


def test_default_parameters_go_to_the_detectors_that_have_them(cli, data, monkeypatch):
    def with_params(text):
        shipped = (ROOT / "config.yaml").read_text("utf-8").replace("params: {}", f"params: {text}")
        monkeypatch.setattr("rotorear.config.DEFAULTS_FILE", config(data, shipped))

    with_params("{blocks: 1, line_ridge: 3}")
    cli.ok("train", *TINY)
    cli.ok("train", "--detector", "spectral")
    with_params("{blocks: 2}")  # a default does not contradict a model
    assert rotorear.load("model/baseline/baseline.pth").settings.blocks == 1
    assert rotorear.load("model/spectral/spectral.pth").settings.line_ridge == 3
    with_params("{blocs: 1}")
    assert "Did you mean 'blocks'" in cli.refuses("train")


def test_a_files_parameters_stay_with_its_detector(cli, data):
    mine = config(data, "detector: wavenet\nparams: {blocks: 1}")
    cli.ok("train", "--config", mine, "--detector", "spectral")
    mine = config(data, "params: {blocks: 1}")
    assert "'blocks'" in cli.refuses("train", "--config", mine, "--detector", "spectral")


def test_data_dir_holds_the_three_folders(tmp_path):
    for file in (None, ROOT / "config.yaml"):
        settings = load_settings(file, data_dir="sets/a", eval_dir="mine")
        assert (settings.train_dir, settings.eval_dir) == (Path("sets/a/train"), Path("mine"))
        assert load_settings(file, manifest="clips.csv").layout == "manifest"
    official = config(tmp_path, "".join(f"{key}: {value}\n" for key, value in OFFICIAL.items()))
    assert not load_settings(official, layout="dcase").chosen & {"train_dir", "test_dir"}


@pytest.mark.parametrize(
    ("flags", "ignored"),
    [
        ("--manifest m.csv --test-dir x", "--test-dir"),
        ("--manifest m.csv --test-labels x.csv", "--test-labels"),
        ("--manifest m.csv --data-dir x", "--data-dir"),
        ("--manifest m.csv --layout icsv31", "--manifest"),
        ("--layout dcase --train-dir x", "--train-dir"),
        ("--data-dir x --train-dir a --eval-dir b --test-dir c", "--data-dir"),
    ],
)
def test_a_place_that_would_be_ignored_is_refused(cli, flags, ignored):
    assert cli.refuses("run", *flags.split()).startswith(f"{ignored} would be ignored")


def test_a_setting_that_the_detector_has_no_use_for(cli, data):
    assert "no use for n_mels" in cli.ok("train", "--detector", "spectral", "--n-mels", 64).err
    sweep = ("sweep", "--out", "out", "--detector", "spectral", "--vary", "n_mels=8,16")
    assert "a use for n_mels" in cli.refuses(*sweep)
    with pytest.raises(RotorearError, match="eval_every is for the commands"):
        rotorear.fit("data/train", eval_every=1)
