from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
    assert isinstance(outcome, KEY_TYPES[key]) or key in str(outcome)


def test_every_setting_has_its_comment():
    assert descriptions().keys() == KEY_TYPES.keys() | {"params"}


def test_each_detector_has_its_own_folders():
    settings = load_settings(detector="spectral")
    assert settings.model_file == Path("model/spectral/spectral.pth")
    assert settings.result_dir == Path("results/spectral")
