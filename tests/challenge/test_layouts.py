"""Data other than the challenge's: a manifest, DCASE, a set with no test split."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import gamma, hmean
from sklearn.metrics import roc_auc_score
from support.sounds import hum, scores_in, write

import rotorear
from rotorear.challenge.layouts.dcase import decision_threshold

SPECTRAL = ("--detector", "spectral")


def metrics(folder="results/spectral"):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.fixture
def manifest(data):
    """The same clips under other names, which only their folders tell apart."""
    labels = {
        row["file_name"]: row["label"]
        for row in csv.DictReader((data / "test_labels_sorted.csv").open())
    }
    rows = ["file,split,group,condition,label"]
    for path in sorted(data.glob("*/*.wav")):
        split, drone, direction, *rest = path.stem.split("_")
        file = Path("mine", split, drone + direction, f"{rest[-1]}.wav")
        (data / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, data / file)
        rows.append(f"{file},{split},{drone},{direction},{labels.get(path.name, rest[0])}")
    (data / "list.csv").write_text("\n".join(rows) + "\n")
    return data / "list.csv"


def test_a_manifest_gives_the_figures_of_the_same_clips_in_folders(cli, manifest):
    cli.ok("run", *SPECTRAL, "--result-dir", "folders")
    cli.ok("run", *SPECTRAL, "--manifest", manifest)
    assert metrics()["pauc"] == metrics("folders")["pauc"]
    assert list(scores_in("results/spectral/test_score.csv").values()) == pytest.approx(
        list(scores_in("folders/test_score.csv").values())
    )
    assert json.loads(cli.ok("score", "results/spectral", "--json").out)["S"] == metrics()["S"]
    cli.ok("report", "results/spectral")
    assert "not of manifest" in cli.refuses("submit", *SPECTRAL)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("train,A,Back,normal", "train,A,Back,anomaly", "faulty clip is not for training"),
        (",eval,", ",holdout,", "line 2: split must be train, eval or test"),
        ("Back,anomaly", "Back,anomly", "'anomly' is not clearly"),
        ("train/ABack/000001", "eval/ABack/000001", "already listed on line"),
        ("group", "grop", "Did you mean 'group'"),
        ("group", "Drone ID", "'drone_id'. Did you mean 'group'"),
        ("group", "machine_type", "Did you mean 'group'"),
        ("condition", "directions", "Did you mean 'condition'"),
        ("condition", "drone", "line 2: drone and group are two names for one column"),
        ("test/ABack/000001", "test/ABack/gone", "gone.wav: does not exist"),
    ],
)
def test_mistakes_in_a_manifest_are_named(cli, manifest, old, new, message):
    text = manifest.read_text().replace("\\", "/")
    manifest.write_text(text.replace(old, new, 1))
    assert message in cli.refuses("run", *SPECTRAL, "--manifest", manifest)


@pytest.mark.parametrize("header", ["Drone,Direction", "group,condition,drone,notes"])
def test_a_manifest_may_say_drone_and_direction(manifest, header):
    expected = rotorear.load_split("eval", manifest=manifest)
    rows = [line.split(",") for line in manifest.read_text().splitlines()[1:]]
    if "notes" in header:
        rows = [[*row[:4], row[2].lower(), "windy", row[4]] for row in rows]
    manifest.write_text("\n".join([f"file,split,{header},label", *map(",".join, rows)]))
    assert rotorear.load_split("eval", manifest=manifest) == expected
    assert len({clip.condition for clip in expected}) == 4


def test_a_set_needs_no_test_split(cli, data):
    shutil.rmtree(data / "test")
    assert "S is undefined: the data has no test split" in cli.ok("run", *SPECTRAL).out
    assert metrics()["auc"]["eval"]["mean"] == 100
    assert "is not a folder" in cli.refuses("run", *SPECTRAL, "--test-dir", "data/test")


DCASE_NAMES = {
    2020: "{split}/{label}_id_00_{n:08}",
    2021: "{folder}/section_00_{domain}_{split}_{label}_{n:04}_vel_6",
    2023: "{split}/section_00_{domain}_{split}_{label}_{n:04}_m-n_W",
    2024: "{split}/section_00_{domain}_{label}_{n:04}_n_A",
    "unlabelled": "{split}/section_00_{n:04}",
}


def write_dcase(year):
    """Half of the faults cannot be heard, and the target domain runs faster."""
    for shaft_hz, machine in ((140, "ToyCar"), (170, "fan")):
        for split, n in [*(("train", n) for n in range(6)), *(("test", n) for n in range(16))]:
            domain, faulty = ("source", "target")[n % 2], split == "test" and n >= 8
            scheme = DCASE_NAMES[2023 if (year, split) == ("unlabelled", "train") else year]
            folder = f"{domain}_test" if split == "test" else split
            label = "anomaly" if faulty else "normal"
            name = scheme.format(split=split, folder=folder, domain=domain, label=label, n=n)
            seed, speed = shaft_hz + n + 1000 * len(split), shaft_hz + n % 2
            write(Path("dev", machine, f"{name}.wav"), hum(seed, shaft_hz=speed, faulty=n >= 12))


@pytest.mark.parametrize(
    ("year", "ends"),
    [
        (2020, ["id_00"]),
        (2021, ["section_00_source_test", "section_00_target_test"]),
        (2023, ["section_00_test"]),
        (2024, ["section_00_test"]),
    ],
)
def test_dcase_gets_its_files_and_its_figures(cli, year, ends):
    write_dcase(year)
    out = cli.ok("run", *SPECTRAL, "--layout", "dcase", "--data-dir", "dev").out
    figures = []
    for stem in (f"{machine}_{end}.csv" for machine in ("ToyCar", "fan") for end in ends):
        rows, decisions = (
            np.loadtxt(f"results/spectral/{kind}_{stem}", str, delimiter=",").T
            for kind in ("anomaly_score", "decision_result")
        )
        names, scores = rows[0], rows[1].astype(float)
        assert all(next(Path("dev").rglob(str(name))) for name in names)
        assert scores[decisions[1] == "1"].min() > scores[decisions[1] == "0"].max(initial=-np.inf)
        faulty, source = (np.char.count(names, word) > 0 for word in ("anomaly", "source"))
        parts = [faulty | source, faulty | ~source] if year >= 2023 else [slice(None)]
        figures += [roc_auc_score(faulty[part], scores[part]) for part in parts]
        figures.append(roc_auc_score(faulty, scores, max_fpr=0.1))
    expected = 100 * (np.mean if year == 2020 else hmean)(figures)
    assert metrics()["dcase"]["score"] == pytest.approx(expected, abs=1e-6)
    assert expected < 99
    assert f"{expected:.2f}" in out
    assert "built for rotors" in out
    assert f"{expected:.2f}" in cli.ok("score", "results/spectral").out


def test_dcases_evaluation_set_has_no_labels(cli):
    write_dcase("unlabelled")
    flags = (*SPECTRAL, "--layout", "dcase", "--data-dir", "dev")
    for command in ("train", "test"):
        cli.ok(command, *flags)
    assert len(list(Path("results/spectral").glob("*_section_00_test.csv"))) == 4
    write(Path("dev/fan/train/section_00_source_train_anomaly_0009.wav"), hum(0))
    assert "not named as a DCASE train clip" in cli.refuses("train", *flags)


def test_dcase_gives_the_labelled_machines_figures_and_names_the_others(cli):
    write_dcase(2023)
    for n, path in enumerate(sorted(Path("dev/ToyCar/test").iterdir())):
        path.rename(path.with_name(f"section_00_{n:04}.wav"))
    for words in (
        ("run", *SPECTRAL, "--layout", "dcase", "--data-dir", "dev"),
        ("score", "results/spectral"),
    ):
        assert "ToyCar section_00" in cli.ok(*words).out.partition("no labels")[2]
    assert list(metrics()["dcase"]["sections"]) == ["fan section_00"]
    assert list(metrics()["auc"]["test"]["drones"]) == ["fan"]
    assert metrics()["dcase"]["score"] > 50
    assert len(list(Path("results/spectral").glob("*_section_00_test.csv"))) == 4
    cli.ok("report", "results/spectral")


@pytest.mark.parametrize("origin", [8, -40])
def test_dcases_decision_threshold_is_the_organisers(origin):
    scores = origin + np.random.default_rng(0).gamma(3, 2, 1000)
    assert decision_threshold(scores) == gamma.ppf(0.9, *gamma.fit(scores))
    assert decision_threshold(scores) == pytest.approx(gamma.ppf(0.9, 3, origin, 2), abs=0.6)


def test_scores_that_no_gamma_distribution_fits_get_their_own_quantile():
    rng = np.random.default_rng(0)
    for scores in (np.ones(1), np.ones(9), np.r_[rng.normal(size=999), 300], -rng.gamma(1, 1, 999)):
        assert decision_threshold(scores) == np.quantile(scores, 0.9)


def test_the_api_gives_a_table_its_figures_and_embeddings(cli, manifest):
    cli.ok("run", *SPECTRAL)
    detector = rotorear.fit(rotorear.load_split("train", manifest=manifest), detector="spectral")
    for clips in ("data/test", rotorear.load_split("test", manifest=manifest)):
        table = rotorear.score_table(detector, clips)
        assert table["faulty"].tolist() == [False, True] * 8
        assert table["score"].tolist() == pytest.approx(
            list(scores_in("results/spectral/test_score.csv").values())
        )
        for area, column in rotorear.figures(table).items():
            recorded = metrics()[area]["test"]
            assert column.to_dict() == recorded["drones"] | {"mean": recorded["mean"]}
    with pytest.raises(rotorear.RotorearError, match="not for training"):
        rotorear.fit(rotorear.load_split("eval", manifest=manifest)[:2])
    with pytest.raises(rotorear.RotorearError, match="no label"):
        rotorear.figures(
            rotorear.score_table(
                detector, [rotorear.Clip("x", "data/mine/test/ABack/000000.wav", "A")]
            )
        )
    small = rotorear.fit("data/train", detector="embedding", epochs=1, batch_size=4, dimensions=5)
    assert np.linalg.norm(rotorear.embed(small, "data/eval"), axis=1) == pytest.approx(
        [1] * 16, rel=1e-5
    )
