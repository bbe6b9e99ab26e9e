import csv
import io
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch
import torchaudio
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from support.project import QUICK, ROOT
from support.sounds import forest, machine, write, write_classes

from rotorear.classify import augment, copies, decoys, evaluation, fitting
from rotorear.classify.data import choose_classes, read_labelled
from rotorear.classify.evaluation import Predictions
from rotorear.classify.features import FLOOR, SCREEN_FRAMES, Features
from rotorear.classify.members import Cnn
from rotorear.classify.model import Design, Model
from rotorear.cli import main
from rotorear.errors import RotorearError

pytestmark = pytest.mark.usefixtures("few_draws")
FAULTS = ("healthy", "bearing", "propeller")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, few_draws):
    root = write_classes(tmp_path_factory.mktemp("classify"), first_seed=100)
    assert (
        main(["classify", "train", str(root), "--model", str(root / "m.pth"), *map(str, QUICK)])
        == 0
    )
    return root / "m.pth"


@pytest.fixture(scope="module")
def faults(tmp_path_factory, few_draws):
    """Folders of three classes to train on and to test on, and their model."""
    root = tmp_path_factory.mktemp("faults")
    for n in range(24):
        fault = FAULTS[n % 3]
        write(root / ("train" if n < 15 else "test") / fault / f"{n}.wav", machine(n, fault), 12000)
    words = ("classify", "train", root / "train", "--model", root / "m.pth", *QUICK, "--trees", 40)
    assert main(list(map(str, words))) == 0
    return root


def predictions(cli, model, *words):
    cli.ok("classify", "predict", *words, "--model", model, "--out", "out.csv")
    with open("out.csv", encoding="utf-8-sig") as file:
        return {
            Path(row["file"]).stem: (row["label"], float(row["probability"] or "nan"))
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
    features = Features(texture=False)
    torch.testing.assert_close(features.for_trees(features(audio)), expected, rtol=1e-4, atol=1e-3)
    assert sum(p.numel() for p in Cnn(2).parameters()) == pytest.approx(1e6, rel=0.05)


def test_the_screens_frames_are_a_quarter_of_the_spectrogram():
    audio, features = torch.from_numpy(forest(0, True))[None].half(), Features()
    whole = features(audio).fine[:, SCREEN_FRAMES]
    torch.testing.assert_close(features.screen_frames(audio), whole, rtol=0, atol=1e-3)


def test_texture_tells_lines_from_noise_and_follows_the_pitch_at_any_gain():
    noise, time = forest(0, False), np.arange(36000) / 12000
    sounds = [noise, *(noise + (hertz * time) % 1 - 0.5 for hertz in (130, 260))]
    mel = Features()(torch.tensor(np.stack(sounds))).fine
    result = Features().texture(mel)
    torch.testing.assert_close(Features().texture(mel + 20), result, rtol=0, atol=0.02)
    steady_detail, pitch_hz = result[:, 0], 60 * 15 ** (result[:, -3] / 95)
    assert (steady_detail[1:] > 10 * steady_detail[0]).all()
    assert pitch_hz[1:].tolist() == pytest.approx([130, 260], rel=0.03)


@pytest.mark.parametrize(("background", "added"), [(True, 0), (False, 1)])
def test_mixup_adds_only_background_or_else_the_clips_own_class(background, added):
    time, hertz = torch.arange(36000) / 12000, torch.tensor([500, 1000, 1500, 2000, 2500])
    mixes, audio = [], torch.sin(2 * torch.pi * hertz[:, None] * time)  # the last is a decoy
    augmenter = augment.Augmenter(
        audio, torch.tensor([0, 1, 2, 1]), background, lambda x: mixes.append(x) or Features()(x)
    )
    torch.manual_seed(0)
    augmenter(*augmenter.fetch(torch.full((32,), 3)))
    levels = torch.fft.rfft(mixes[0]).abs()[:, 3 * hertz]
    audible = (levels > 0.02 * levels[:, 3:4]).any(0)
    assert audible.nonzero()[:, 0].tolist() == [added, 3]


@given(st.lists(st.integers(1, 300), min_size=2, max_size=5), st.sampled_from([0, 24, 2000]))
def test_each_class_is_drawn_as_often_and_decoys_never_swamp_them(sizes, spare):
    labels = torch.repeat_interleave(torch.tensor(sizes))
    rows = augment.balanced_rows(labels, spare)
    assert len(rows.unique()) == len(labels) + spare
    counts = labels[rows[rows < len(labels)]].bincount()
    assert counts.min() > 0.85 * counts.max()
    assert counts.sum() > 0.55 * len(rows)


def test_pitch_is_varied_for_many_sources_and_mostly_kept_for_one_machine():
    time, labels = np.arange(36000) / 12000, torch.arange(16) % 2

    def share(pitches):
        audio = np.stack([forest(n, 0) + (hz * time) % 1 - 0.5 for n, hz in enumerate(pitches)])
        lines = Features().texture.detail(Features()(torch.tensor(audio)).fine).mean(1)
        return augment.share_to_vary(lines, labels)

    assert share(np.geomspace(90, 400, 16)) == 1
    assert share([150, 155] * 8) < 0.2


def test_decoys_are_finite_and_of_unit_power_even_beside_silent_backgrounds():
    torch.manual_seed(0)
    made = decoys.make_decoys(torch.zeros(1, 36000))
    assert made.shape == (decoys.BATCH, 36000)
    assert made.isfinite().all()
    assert made[:16].square().mean(1).tolist() == pytest.approx([1] * 16, abs=1e-3)


@given(st.lists(st.integers(0, 8), min_size=1), st.lists(st.integers(0, 8), min_size=1))
def test_two_classes_figures_agree_with_scikit_learn(background, positives):
    truth = np.repeat([0, 1], [len(background), len(positives)])
    result = np.array(background + positives) / 8
    expected = [
        metrics.accuracy_score(truth, result >= 0.5),
        metrics.balanced_accuracy_score(truth, result >= 0.5),
        metrics.roc_auc_score(truth, result),
        metrics.average_precision_score(truth, result),
    ]
    judged = Predictions(("a", "b"), truth, {"both": np.c_[1 - result, result]})
    assert list(judged.figures("both").values()) == pytest.approx(100 * np.array(expected))


def test_three_classes_figures_and_confusion():
    result = np.eye(3)[[0, 0, 0, 1, 1, 1]]
    judged = Predictions(("a", "b", "c"), np.array([0, 0, 0, 0, 1, 2]), {"both": result})
    assert judged.confusion().tolist() == [[3, 1, 0], [0, 1, 0], [0, 1, 0]]
    assert judged.figures("both") == pytest.approx(
        {"accuracy": 400 / 6, "balanced accuracy": 175 / 3, "macro F1": 100 * (6 / 7 + 1 / 2) / 3}
    )


def test_a_group_stays_in_one_fold_and_positives_are_spread():
    groups, truth = [str(n // 2) for n in range(24)], np.arange(24) < 6
    folds = evaluation.assign_folds(groups, truth, 3)
    assert len(set(zip(groups, folds, strict=True))) == 12
    assert set(folds[:6]) == {1, 2, 3}


@pytest.mark.parametrize(
    ("labels", "flags", "names", "background"),
    [
        ("faulty Healthy", {}, "Healthy faulty", True),
        ("fault no_fault", {}, "no_fault fault", True),
        ("z ok a", {}, "ok a z", True),
        ("a b", {"positive": "A"}, "b a", True),
        ("c b a", {"background": "C"}, "c a b", True),
        ("c B a", {}, "a B c", False),
        ("ok saw", {"background": "none"}, "ok saw", False),
        ("a b", {"background": "none", "positive": "a"}, "b a", False),
        ("PC1 none", {"background": "none"}, "none PC1", True),
        ("chainsaw forest", {"ask": False}, "chainsaw forest", False),
    ],
)
def test_names_and_flags_settle_the_background_whatever_the_counts(
    labels, flags, names, background
):
    for commonest in labels.split():
        classes = choose_classes(labels.split() + [commonest] * 5, **flags)
        assert classes == (tuple(names.split()), background)


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        ("chainsaw chainsaw forest", {}, "--background CLASS"),
        ("drone noise noise", {}, "--background CLASS"),
        ("ok other", {}, "--background CLASS"),
        ("a b", {"positive": "c"}, "not 'c'"),
        ("a b c", {"background": "d"}, "not 'd'"),
        ("a b c", {"positive": "a"}, "is for two classes"),
        ("a b", {"positive": "a", "background": "a"}, "both"),
        ("a A", {}, "two classes or more"),
    ],
)
def test_classes_that_are_not_settled_are_refused(labels, flags, message):
    with pytest.raises(RotorearError, match=message):
        choose_classes(labels.split(), **flags)


def test_two_classes_without_a_background_keep_their_spelling(cli):
    for n in range(6):
        write(Path(f"clips/PC{1 + n % 2}/{n}.wav"), machine(n, FAULTS[n % 2]), 12000)
    write(Path("new/pc2/new.wav"), machine(9, FAULTS[1]), 12000)
    train = ("classify", "train", "clips", "--model", "m.pth", *QUICK, "--trees", 20, "--epochs", 1)
    assert "--background none" in cli.refuses(*train)
    assert "tells 'PC1', 'PC2' apart" in cli.ok(*train, "--background", "none").out
    assert predictions(cli, "m.pth", "new")["new"][0] == "PC2"
    assert "Found 1 of 1" in cli.ok("classify", "eval", "new", "--model", "m.pth").out


def test_digital_silence_has_no_class_and_no_part_in_a_files_mean(cli, faults):
    worn, zeros = machine(51, "bearing"), np.zeros(36000)
    dither = np.random.default_rng(0).integers(-1, 2, 36000) / 2**15
    sounds = {"zeros": zeros, "offset": zeros + 0.01, "dither": dither, "worn": worn}
    for name, sound in {**sounds, "padded": np.r_[zeros, worn, zeros]}.items():
        write(Path(f"new/bearing/{name}.wav"), sound, 12000)
    for flags in ((), ("--peak",)):
        result = predictions(cli, faults / "m.pth", "new", *flags)
        assert [result[name][0] for name in sounds] == ["", "", "", "bearing"]
        assert result["padded"] == ("bearing", pytest.approx(result["worn"][1], abs=1e-5))
    printed = cli.ok("classify", "eval", "new", "--model", faults / "m.pth", "--plot", "c.svg").out
    assert "zeros.wav is digital silence" in printed
    assert "2 clips, 3 classes" in printed


COPIES = {
    "renamed.wav": lambda path, sound: write(path, sound, 12000),
    "quieter.flac": lambda path, sound: write(path, 0.1 * sound, 12000, "PCM_16", "FLAC"),
    "lossy.ogg": lambda path, sound: write(path, sound, 12000, "VORBIS", "OGG"),
    "resampled.wav": lambda path, sound: write(path, soxr.resample(sound, 12000, 44100), 44100),
    "delayed.wav": lambda path, sound: write(path, np.r_[np.zeros(1100), sound], 12000),
}


@pytest.mark.parametrize("name", COPIES)
@pytest.mark.parametrize("by", ["--fold-column", "--group-column"])
def test_cross_validation_refuses_folds_that_share_a_sound(cli, labelled, name, by):
    COPIES[name](labelled / name, forest(0, True))
    with (labelled / "metadata.csv").open("a") as table:
        table.write(f"{name},chainsaw,1,s9\n")
    message = cli.refuses("classify", "cv", labelled, by, "fold", *QUICK)
    assert "The folds share sounds" in message
    [pair] = message.splitlines()[1:]
    assert "0.wav (fold" in pair
    assert name in pair


def test_eval_counts_no_sound_that_the_model_trained_on(cli, trained, labelled):
    for name, copy in COPIES.items():
        copy(labelled / "chainsaw" / name, forest(100, True))
    words = ("--model", trained, "--plot", "pr.svg")
    printed = cli.ok("classify", "eval", labelled, *words).out
    assert printed.count("has a sound that the model trained on") == len(COPIES)
    assert "18 clips, 6 of them" in printed
    assert "No clip is left" in cli.refuses("classify", "eval", trained.parent, *words)


def test_sounds_that_are_only_alike_are_not_copies():
    time = np.arange(36000) / 12000
    takes = [machine(n, "propeller") for n in range(8)]
    tones = [np.sin(2 * np.pi * hertz * time) for hertz in (440, 450)]
    clicks = [np.exp(-abs(time - 1.5) * rate) for rate in (900, 1000)]
    short = [np.pad(take[:600], (0, 35400), "symmetric") for take in takes]
    sounds = torch.tensor(np.stack([*takes, *tones, *clicks, *short, 0 * time])).half()
    signed = copies.signatures(sounds)
    assert [
        row for row in range(len(signed)) if copies.find_copies(signed[[row]], signed[:row])
    ] == []
    assert copies.find_copies(signed, signed) == {row: row for row in range(len(signed) - 1)}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --model m.pth --split test", "--split is for a Hugging Face"),
        ("train --model m.pth --config my.yaml", "no use for sr"),
        ("train --model m.pth --trees 0", "trees must be"),
        ("cv --fold-column fold --folds 3", "only with --group-column"),
        ("cv --group-column source --folds 1", "2 or more"),
        ("cv --group-column source --folds 7", "fill only 6 of 7 folds"),
        ("cv --fold-column fold --threshold 2", "between 0 and 1"),
    ],
)
def test_a_flag_that_cannot_be_used_is_refused(cli, labelled, words, message):
    Path("my.yaml").write_text("epochs: 2\nsr: 44100\n")
    assert message in cli.refuses("classify", *words.split(), labelled)


def test_eval_prints_each_member_and_the_energy_and_plots(cli, trained, labelled, no_network):
    outcome = cli.ok("classify", "eval", labelled, "--model", trained, "--plot", "pr.png")
    assert row_of(outcome.out, "both") == ["100.00"] * 4
    assert row_of(outcome.out, "xgboost")[2] == row_of(outcome.out, "cnn")[2] == "100.00"
    assert " Wh and " in outcome.out
    assert Path("pr.png").read_bytes().startswith(b"\x89PNG")
    assert "left out" not in outcome.out


def test_predict_takes_any_rate_and_length(cli, trained):
    saw, calm = forest(0, True), forest(1, False)
    write(Path("new/saw.wav"), saw, 12000)
    write(Path("new/high.wav"), np.stack([soxr.resample(saw, 12000, 44100)] * 2, 1), 44100)
    write(Path("new/short.wav"), saw[:5000], 12000)
    write(Path("new/mirrored.wav"), np.tile(np.r_[saw[:5000], saw[:5000][::-1]], 4)[:36000], 12000)
    write(Path("new/calm.wav"), calm, 12000)
    write(Path("new/long.wav"), np.r_[calm, saw, calm], 12000)
    result = predictions(cli, trained, "new")
    assert [result[name][0] for name in ("saw", "high", "calm")] == [
        "chainsaw",
        "chainsaw",
        "environment",
    ]
    assert result["short"][1] == pytest.approx(result["mirrored"][1], abs=1e-5)
    assert result["long"][1] == pytest.approx(
        (result["saw"][1] + 2 * result["calm"][1]) / 3, abs=1e-5
    )
    assert predictions(cli, trained, "new", "--peak")["long"] == pytest.approx(result["saw"])
    assert predictions(cli, trained, "new", "--threshold", 0)["calm"][0] == "chainsaw"


def test_predict_imports_torch_before_xgboost_and_never_scikit_learn(trained, labelled, tmp_path):
    words = ["classify", "predict", labelled, "--model", trained, "--out", tmp_path / "out.csv"]
    command = [sys.executable, "-X", "importtime", "-m", "rotorear", *words]
    log = subprocess.run(command, check=True, capture_output=True, text=True, cwd=ROOT).stderr
    imported = [line.rpartition("|")[2].strip() for line in log.splitlines()]
    assert imported.index("torch") < imported.index("xgboost.libpath")
    assert "sklearn.utils" not in imported


def test_a_missing_openmp_gets_its_remedy(cli, trained, monkeypatch):
    Path("xgboost.py").write_text(
        "class XGBoostError(ValueError): pass\n"
        "raise XGBoostError('could not be loaded.\\nLibrary not loaded: libomp.dylib\\n')"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "xgboost")
    message = cli.refuses("classify", "predict", ".", "--model", trained, "--out", "out.csv")
    assert "brew install libomp" in message
    assert "Library not loaded" in message


def test_the_screen_only_dismisses_and_fast_mode_asks_the_cnn_only_where_in_doubt(trained):
    model = replace(
        Model.load(trained, torch.device("cpu")), design=Design(screen_doubt=0.1, doubt=0.05)
    )
    audio = [torch.from_numpy(np.stack([forest(n, n / 300) for n in range(70)] + [forest(0, 1)]))]
    by_trees, by_cnn = model.members(audio[0], np.arange(71))
    whole = model.probabilities(audio, 71, screen=False)
    np.testing.assert_allclose(whole, 0.6 * by_trees + 0.4 * by_cnn, atol=1e-5)

    sure = by_trees.max(1, keepdims=True) >= 0.95
    fast = model.probabilities(audio, 71, screen=False, fast=True)
    np.testing.assert_allclose(fast, np.where(sure, by_trees, whole), atol=1e-5)

    features = model.features
    by_screen = model.screen(features.for_screen(features.screen_frames(audio[0])))
    clear = by_screen[:, :1] >= 0.9
    screened = model.probabilities(audio, 71)
    np.testing.assert_allclose(screened, np.where(clear, by_screen, whole), atol=1e-5)
    assert all(0 < rows.sum() < 71 for rows in (sure, clear, by_screen[:, 1] >= 0.9))


def test_decoys_keep_it_quiet_on_sounds_that_it_never_heard(cli, trained, monkeypatch):
    time = np.arange(36000) / 12000
    for hertz in (450, 600, 800, 1100):
        siren = np.cumsum(hertz * (1 + 0.15 * np.sin(5 * time))) / 12000 % 1 - 0.5
        bell = sum(np.sin(2 * np.pi * hertz * mode * time) for mode in (1, 1.19, 2, 2.7, 4.1))
        for name, sound in (("siren", 0.4 * siren), ("bell", 0.2 * bell * np.exp(-time))):
            write(Path(f"new/{name}{hertz}.wav"), forest(hertz, False) + sound, 12000)
    assert {label for label, _ in predictions(cli, trained, "new").values()} == {"environment"}
    monkeypatch.setattr(fitting, "_DECOYS", 0)
    cli.ok("classify", "train", trained.parent, "--model", "bare.pth", *QUICK)
    assert "chainsaw" in {label for label, _ in predictions(cli, "bare.pth", "new").values()}


def test_eval_of_three_classes_gives_macro_f1_and_the_confusion_matrix(cli, faults):
    printed = cli.ok("classify", "eval", faults / "test", "--model", faults / "m.pth").out
    assert "macro F1" in printed
    assert row_of(printed, "both") == ["100.00"] * 3
    assert row_of(printed, " 2") == ["bearing", "0", "3", "0"]
    assert (faults / "m.confusion.png").read_bytes().startswith(b"\x89PNG")
    assert "is for two classes" in cli.refuses(
        "classify", "eval", faults / "test", "--model", faults / "m.pth", "--threshold", 0.3
    )


def test_predict_of_three_classes_gives_each_ones_probability(cli, faults):
    calm, worn = machine(50, "healthy"), machine(51, "bearing")
    for name, sound in (("calm", calm), ("long", np.r_[calm, worn, calm]), ("worn", worn)):
        write(Path(f"new/{name}.wav"), sound, 12000)
    result = predictions(cli, faults / "m.pth", "new")
    assert [label for label, _ in result.values()] == ["healthy", "healthy", "bearing"]
    with open("out.csv") as file:
        header, *rows = csv.reader(file)
    assert header == ["file", "label", "probability", *(f"probability_{x}" for x in FAULTS)]
    figures = np.array([row[2:] for row in rows], float)
    assert figures[:, 1:].sum(1) == pytest.approx(1)
    assert (figures[:, 0] == figures[:, 1:].max(1)).all()
    peak = predictions(cli, faults / "m.pth", "new", "--peak")["long"]
    assert peak == ("bearing", pytest.approx(result["worn"][1], abs=1e-5))


def test_cross_validation_of_classes_without_a_background(cli):
    rows = ["file_name,Kind,fold,day"]
    for n in range(18):
        write(Path(f"{n}.wav"), machine(n, FAULTS[n % 3]), 12000)
        rows.append(f"{n}.wav,{'abc'[n % 3]},{n % 2},{n % 3}")
    Path("clips.csv").write_text("\n".join(rows))
    words = ("classify", "cv", "clips.csv", "--label-column", "Kind", *QUICK, "--trees", 20)
    printed = cli.ok(*words, "--fold-column", "fold", "--epochs", 1, "--plot", "c.svg").out
    assert row_of(printed, "both") == ["100.00"] * 3
    assert "18 of 18 clips are right" in Path("c.svg").read_text("utf-8")
    assert "no 'a' is left to train on" in cli.refuses(*words, "--fold-column", "day")


@pytest.mark.parametrize(
    "by", [("--fold-column", "Fold"), ("--group-column", "source", "--folds", 2)]
)
def test_cross_validation_never_trains_on_what_it_judges(cli, labelled, monkeypatch, by):
    fit_folds, sizes = evaluation.fit_folds, []

    def checked_folds(*arguments):
        for fold in fit_folds(*arguments):
            sizes.append((len(fold.model.trained_on), len(fold.clips)))
            assert set(fold.model.trained_on.values()).isdisjoint(fold.clips.fingerprints.values())
            yield fold

    monkeypatch.setattr(evaluation, "fit_folds", checked_folds)
    printed = cli.ok("classify", "cv", labelled, *by, *QUICK, "--epochs", 1).out
    assert row_of(printed, "both")[2] == "100.00"
    assert sizes == [(9, 9)] * 2


def test_a_table_saved_by_a_spreadsheet_gives_the_folders_clips(labelled):
    text = (labelled / "metadata.csv").read_text().replace(",", ";").replace("/", "\\")
    text = text.replace("file_name;label", "File Name;LABEL").replace(";chainsaw", ";Chainsaw", 2)
    (labelled / "saved.csv").write_text(text, "utf-8-sig", newline="\r\n")
    saved, folders = (read_labelled(str(x)).labels for x in (labelled / "saved.csv", labelled))
    assert {name: label.lower() for name, label in saved.items()} == folders
    assert choose_classes(saved.values()).names == ("environment", "chainsaw")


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
    assert "is for two classes" in cli.refuses(*train, "--positive", "third")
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
