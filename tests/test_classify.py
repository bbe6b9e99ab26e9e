import csv
import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch
import torchaudio
from conftest import QUICK
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sounds import forest, write, write_classes

from rotorear.classify import augment, classifier, jobs
from rotorear.classify.classifier import Classifier
from rotorear.classify.data import choose_classes, read_labelled
from rotorear.classify.evaluation import deal_groups, figures
from rotorear.classify.network import Cnn
from rotorear.classify.spectra import FLOOR, Spectra
from rotorear.cli import main
from rotorear.errors import RotorearError

pytestmark = pytest.mark.usefixtures("few_draws")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, few_draws):
    root = write_classes(tmp_path_factory.mktemp("classify"), first_seed=100)
    assert (
        main(["classify", "train", str(root), "--model", str(root / "m.pth"), *map(str, QUICK)])
        == 0
    )
    return root / "m.pth"


def predictions(cli, model, *words):
    cli.ok("classify", "predict", *words, "--model", model, "--out", "out.csv")
    with open("out.csv", encoding="utf-8-sig") as file:
        return {
            Path(row["file"]).stem: (row["label"], float(row["probability"]))
            for row in csv.DictReader(file)
        }


def row_of(printed, member):
    return next(line.split()[1:] for line in printed.splitlines() if line.startswith(f"{member} "))


def test_the_features_are_the_published_ones_and_the_cnn_has_a_million_parameters():
    audio = torch.from_numpy(np.stack([forest(0, True), forest(1, False)]))
    fine, mel = (
        10 * (torchaudio.transforms.MelSpectrogram(12000, 1024, n_mels=n)(audio) + FLOOR).log10()
        for n in (100, 55)
    )
    mfcc = (fine.mT @ torchaudio.functional.create_dct(55, 100, "ortho")).mT
    deltas = torchaudio.functional.compute_deltas(mel)
    expected = torch.cat([mfcc.mean(2), mel.mean(2), mfcc.std(2), mel.std(2), deltas.std(2)], 1)
    assert expected.shape == (2, 275)
    torch.testing.assert_close(Spectra().summary(Spectra()(audio)), expected, rtol=1e-4, atol=1e-3)
    assert sum(p.numel() for p in Cnn().parameters()) == pytest.approx(1e6, rel=0.05)


def test_mixup_adds_only_background_to_a_clip():
    time = torch.arange(36000) / 12000
    audio = torch.stack([torch.sin(2 * torch.pi * hz * time) for hz in (500, 1500, 3000)])
    mixes = []
    augmenter = augment.Augmenter(
        audio, torch.tensor([True, True, False]), lambda x: mixes.append(x) or Spectra()(x)
    )
    torch.manual_seed(0)
    augmenter(*augmenter.fetch(torch.zeros(64, dtype=torch.int64)))
    own, other_positive, background = torch.fft.rfft(mixes[0]).abs()[:, [1500, 4500, 9000]].T
    assert (other_positive < 1e-3 * own).all()
    assert 0.3 < (background > 0.05 * own).float().mean() < 0.9


@given(st.lists(st.integers(0, 8), min_size=1), st.lists(st.integers(0, 8), min_size=1))
def test_figures_agree_with_scikit_learn(background, positives):
    truth, found = (
        np.arange(len(background + positives)) >= len(background),
        np.array(background + positives) / 8,
    )
    expected = [
        metrics.accuracy_score(truth, found >= 0.5),
        metrics.balanced_accuracy_score(truth, found >= 0.5),
        metrics.roc_auc_score(truth, found),
        metrics.average_precision_score(truth, found),
    ]
    assert list(figures(truth, found, 0.5).values()) == pytest.approx(100 * np.array(expected))


def test_a_group_stays_in_one_fold_and_positives_are_spread():
    groups, truth = [str(n // 2) for n in range(24)], np.arange(24) < 6
    folds = deal_groups(groups, truth, 3)
    assert len(set(zip(groups, folds, strict=True))) == 12
    assert set(folds[:6]) == {"1", "2", "3"}


def test_the_positive_class():
    assert choose_classes(["healthy", "faulty", "faulty"], None) == ("healthy", "faulty")
    assert choose_classes(["a", "a", "b"], None) == ("a", "b")
    assert choose_classes(["a", "a", "b"], "A") == ("b", "a")
    for labels, positive, message in [
        ("ab", None, "--positive"),
        ("abb", "c", "not 'c'"),
        ("abc", None, "two classes"),
    ]:
        with pytest.raises(RotorearError, match=message):
            choose_classes(labels, positive)


def test_eval_prints_each_member_and_the_energy_and_plots(cli, trained, labelled, no_network):
    outcome = cli.ok("classify", "eval", labelled, "--model", trained, "--plot", "pr.png")
    assert row_of(outcome.out, "both") == ["100.00"] * 4
    assert row_of(outcome.out, "xgboost")[2] == row_of(outcome.out, "cnn")[2] == "100.00"
    assert " Wh and " in outcome.out
    assert Path("pr.png").read_bytes().startswith(b"\x89PNG")
    assert "flatter" not in outcome.err
    assert (
        "18 of these clips were in the training"
        in cli.ok("classify", "eval", trained.parent, "--model", trained).err
    )


def test_predict_takes_any_rate_and_length(cli, trained):
    saw, calm = forest(0, True), forest(1, False)
    write(Path("new/saw.wav"), saw, 12000)
    write(Path("new/high.wav"), np.stack([soxr.resample(saw, 12000, 44100)] * 2, 1), 44100)
    write(Path("new/short.wav"), saw[:5000], 12000)
    write(Path("new/mirrored.wav"), np.tile(np.r_[saw[:5000], saw[:5000][::-1]], 4)[:36000], 12000)
    write(Path("new/calm.wav"), calm, 12000)
    write(Path("new/long.wav"), np.r_[calm, saw, calm], 12000)
    write(Path("new/silent.wav"), np.zeros(36000), 12000)
    found = predictions(cli, trained, "new")
    assert [found[name][0] for name in ("saw", "high", "calm")] == [
        "chainsaw",
        "chainsaw",
        "environment",
    ]
    assert found["short"][1] == pytest.approx(found["mirrored"][1], abs=1e-5)
    assert found["long"][1] == pytest.approx((found["saw"][1] + 2 * found["calm"][1]) / 3, abs=1e-5)
    assert predictions(cli, trained, "new", "--peak")["long"] == pytest.approx(found["saw"])
    assert predictions(cli, trained, "new", "--threshold", 0)["calm"][0] == "chainsaw"


def test_fast_mode_asks_the_cnn_only_where_the_trees_are_unsure(trained, monkeypatch):
    monkeypatch.setattr(classifier, "_SURE", 0.05)  # a few clips never make the trees very sure
    model = Classifier.load(trained, torch.device("cpu"))
    audio = torch.from_numpy(np.stack([forest(n, n / 300) for n in range(70)] + [forest(0, 1)]))
    whole, fast = (model.probabilities([audio], fast=fast) for fast in (False, True))
    sure = abs(whole["xgboost"] - 0.5) >= 0.45
    assert 0 < sure.sum() < len(sure)
    np.testing.assert_allclose(
        fast["both"], np.where(sure, whole["xgboost"], whole["both"]), atol=1e-5
    )


@pytest.mark.parametrize(
    "by", [("--fold-column", "Fold"), ("--group-column", "source", "--folds", 2)]
)
def test_cross_validation_never_trains_on_what_it_judges(cli, labelled, monkeypatch, by):
    real, sizes = Classifier.fit.__func__, []

    def fit(cls, audio, *rest):
        model = real(cls, audio, *rest)
        judge = model.probabilities

        def probabilities(chunks, **options):
            sizes.append((len(audio), len(chunks[0])))
            assert not (chunks[0][:, None] == audio).all(2).any()
            return judge(chunks, **options)

        model.probabilities = probabilities
        return model

    monkeypatch.setattr(jobs.Classifier, "fit", classmethod(fit))
    assert row_of(cli.ok("classify", "cv", labelled, *by, *QUICK).out, "both")[2] == "100.00"
    assert set(sizes) == {(9, 9)}


def test_a_table_saved_by_a_spreadsheet_gives_the_folders_clips(labelled):
    text = (labelled / "metadata.csv").read_text().replace(",", ";").replace("/", "\\")
    text = text.replace("file_name;label", "File Name;LABEL").replace(";chainsaw", ";Chainsaw", 2)
    (labelled / "saved.csv").write_text(text, "utf-8-sig", newline="\r\n")
    assert (
        read_labelled(str(labelled / "saved.csv"), "").labels
        == read_labelled(str(labelled), "").labels
    )


def test_bad_data_is_refused_by_name(cli, labelled, trained, model):
    train = ("classify", "train", labelled, "--model", "new.pth")
    assert "There is no owner/typo" in cli.refuses(
        "classify", "train", "owner/typo", "--model", "m"
    )
    assert "is a detector" in cli.refuses("classify", "eval", labelled, "--model", model)
    assert "is a classifier" in cli.refuses(
        "eval", "--model-dir", trained.parent, "--model-path", "m.pth"
    )
    (labelled / "chainsaw/empty.wav").touch()
    assert "empty.wav: is empty" in cli.refuses(*train)
    shutil.copytree(labelled / "chainsaw", labelled / "third")
    assert "'third': 7 clips" in cli.refuses(*train)
    assert "third" in cli.refuses("classify", "eval", labelled, "--model", trained)
    assert not Path("new.pth").exists()


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("xgboost", ("classify", "train", "data", "--model", "m")),
        ("codecarbon", ("train", "--energy")),
    ],
)
def test_a_missing_extra_is_named(cli, monkeypatch, module, words):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install {module}" in cli.refuses(*words)


@pytest.mark.parametrize("named", [True, False], ids=["class labels", "plain numbers"])
def test_the_hubs_form_in_which_zero_is_the_chainsaw(cli, trained, monkeypatch, no_network, named):
    import datasets
    import pyarrow as pa
    import pyarrow.parquet as pq

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path("cache").absolute())
    cells = [{"bytes": b"", "path": "empty.wav"}]
    for n, (rate, seconds) in enumerate([(12000, 3), (8000, 3), (24000, 1), (12000, 3.2)] * 2):
        soundfile.write(file := io.BytesIO(), forest(n, n < 4, seconds, rate), rate, format="WAV")
        cells.append({"bytes": file.getvalue(), "path": f"{n}.wav"})
    label = (
        datasets.ClassLabel(names=["chainsaw", "environment"]) if named else datasets.Value("int64")
    )
    schema = datasets.Features({"audio": datasets.Audio(), "label": label}).arrow_schema
    Path("hub/data").mkdir(parents=True)
    for split, rows in (("test", 9), ("train", 3)):
        table = pa.table({"audio": cells[:rows], "label": ([1] + [0] * 4 + [1] * 4)[:rows]}, schema)
        pq.write_table(table, f"hub/data/{split}-00000-of-00001.parquet")
    outcome = cli.ok("classify", "eval", "hub", "--model", trained, "--plot", "pr.svg")
    assert "8 clips, 4 of them 'chainsaw'" in outcome.out
    assert float(row_of(outcome.out, "both")[2]) > 90
    assert "test row 0: is empty" in outcome.err
    assert no_network == []
