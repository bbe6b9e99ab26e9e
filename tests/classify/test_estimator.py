"""The classifier as a scikit-learn user meets it."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from support.project import QUICK, ROOT
from support.sounds import forest, machine, write

import rotorear
from rotorear import Classifier, Recording, RotorearError

pytestmark = pytest.mark.usefixtures("few_draws")
SMALL = {"trees": 30, "epochs": 1, "batch_size": 16, "device": "cpu"}
KINDS = {10: "healthy", 9: "bearing", -1: "propeller"}  # as text, they would sort otherwise


def clips(first, count):
    labels = np.resize(list(KINDS), count)
    return np.stack([machine(first + n, KINDS[y]) for n, y in enumerate(labels)]), labels


@pytest.fixture(scope="module")
def fitted(few_draws):
    return Classifier(rate=12000, background=10, peak=True, **SMALL).fit(*clips(0, 12))


def test_labels_keep_their_type_and_columns_follow_classes(fitted):
    X, y = clips(100, 6)
    result = fitted.predict_proba(X)
    assert fitted.classes_.tolist() == [-1, 9, 10]
    assert fitted.classes_[result.argmax(1)].tolist() == fitted.predict(X).tolist() == y.tolist()
    assert result.sum(1) == pytest.approx(1, abs=1e-12)
    assert fitted.score(X, y) == 1


def test_every_form_of_a_clip_gives_the_same_row(fitted, tmp_path):
    X, _ = clips(100, 2)
    paths = [tmp_path / f"{n}.wav" for n in range(2)]
    for path, samples in zip(paths, X, strict=True):
        write(path, samples, 12000)
    expected, table = fitted.predict_proba(X), pd.DataFrame({"path": map(str, paths)})
    mixed = [Recording(X[0], 12000), torch.from_numpy(X[1])]
    for form in (paths, tmp_path, table, table["path"], mixed, pd.DataFrame(X)):
        np.testing.assert_allclose(fitted.predict_proba(form), expected, atol=0.02)
    assert fitted.predict([paths[1], paths[0], paths[1]]).tolist() == [9, 10, 9]


def test_saving_pickling_and_cloning(fitted, tmp_path):
    X, _ = clips(100, 3)
    fitted.save(tmp_path / "m.pth")
    for copy in (Classifier.load(tmp_path / "m.pth"), pickle.loads(pickle.dumps(fitted))):
        assert (copy.predict_proba(X) == fitted.predict_proba(X)).all()
        assert (copy.classes_.tolist(), copy.peak, copy.background) == ([-1, 9, 10], True, 10)
    assert is_classifier(fitted)
    assert clone(fitted).get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)


def test_it_is_the_commands_model_and_leaves_its_host_alone(cli, labelled):
    cli.ok("classify", "train", labelled, "--model", "m.pth", *QUICK, "--trees", 30, "--epochs", 1)
    cli.ok("classify", "predict", labelled, "--model", "m.pth", "--out", "out.csv")
    expected, before = pd.read_csv("out.csv"), torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            for model in (Classifier(**SMALL).fit(labelled), Classifier.load("m.pth")):
                assert model.classes_.tolist() == ["chainsaw", "environment"]
                result = model.predict_proba(expected["file"])[:, 0]
                assert result == pytest.approx(expected["probability"], abs=1e-6)
                assert model.predict(expected["file"]).tolist() == expected["label"].tolist()
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), before)


def test_two_names_get_no_background_from_their_counts(plain_log, tmp_path):
    X, y = [forest(n, n > 0) for n in range(4)], ["Forest", "Chainsaw", "Chainsaw", "Chainsaw"]
    Classifier(rate=12000, **SMALL).fit(X, y).save(tmp_path / "m.pth")
    assert "Training without one" in plain_log.text
    model = Classifier.load(tmp_path / "m.pth")
    assert model.background == "none"
    assert model.predict(X[:2]).tolist() == y[:2]


def test_digital_silence_is_an_error_that_names_the_clip(fitted):
    with pytest.raises(RotorearError, match=r"silence has no class.*\s+X\[1\]$"):
        fitted.predict([forest(0, True), np.zeros(36000)])


def test_one_clip_a_class_is_enough_and_true_is_the_positive():
    X = [forest(0, True), forest(1, False, seconds=1)]
    model = Classifier(rate=12000, **SMALL).fit(X, [True, False])
    assert model.predict([forest(2, False), X[0]]).tolist() == [False, True]
    assert model.set_params(threshold=0).predict(X).all()


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({"rate": None}, np.ones((2, 99)), [0, 1], "sample rate"),
        ({}, np.ones(99), [0, 1], r"\[samples\]"),
        ({}, [], [], "no clips"),
        ({}, np.ones((3, 99)), [0, 1], "3 clips, but y has 2"),
        ({}, np.ones((2, 99)), None, "Give y"),
        ({}, np.ones((2, 99)), [0.5, 0.7], "must be classes"),
        ({}, np.ones((2, 99)), ["a", None], "one class for each"),
        ({}, np.ones((2, 99)), ["a", "A"], "two classes or more"),
        ({}, np.ones((3, 99)), ["a", "A", "b"], "only in case"),
        ({}, np.ones((2, 99)), [1, 1], "two classes or more"),
        ({}, [np.ones(99), np.full(99, np.nan)], [0, 1], r"X\[1\]: has NaN"),
        ({}, ["absent.wav", np.ones(99)], [0, 1], "absent.wav: does not exist"),
        ({"trees": 0}, np.ones((2, 99)), [0, 1], "trees must be"),
        ({"epochs": 0}, np.ones((2, 99)), [0, 1], "epochs must be"),
        ({"threshold": 0.9}, np.ones((2, 99)), ["saw", "forest"], "which class is the background"),
        ({"threshold": 2}, np.ones((2, 99)), [0, 1], "between 0 and 1"),
    ],
)
def test_bad_input_is_refused(parameters, X, y, message):
    with pytest.raises(RotorearError, match=message):
        Classifier(**{"rate": 12000, **SMALL, **parameters}).fit(X, y)


def test_the_example_in_the_docs(cli, monkeypatch):
    monkeypatch.setattr(
        rotorear.Classifier.__init__, "__kwdefaults__", Classifier(**SMALL).get_params()
    )
    for n, fault in enumerate([*KINDS.values()] * 6):
        write(Path(f"clips/{fault}/{n}.wav"), machine(n, fault), 12000)
    write(Path("today.wav"), machine(99, "bearing"), 12000)
    [example] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/classify.md").read_text("utf-8"), re.S
    )
    exec(example, scope := {})
    assert scope["scores"].tolist() == [1] * 3
    assert scope["label"] == "bearing"
