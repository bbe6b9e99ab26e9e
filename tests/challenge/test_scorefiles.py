import json
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rotorear.challenge import official
from rotorear.challenge.labels import read_labels
from rotorear.challenge.scorefiles import read_scores, write_scores
from rotorear.errors import RotorearError
from rotorear.storage.tables import format_table

SCORES = "File,Score\neval_A_Back_normal_1,1.5\neval_A_Back_anomaly_2,2.25\n"
LABELS = "file_name,label,fault_type\ntest_A_Back_1.wav,normal,N\ntest_A_Back_2.wav,anomaly,PC4\n"
AS_SAVED = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: (
        text.replace(",", ";").replace("1.5", "1,5").replace("2.2", "2,2")
    ),
    "tabs": lambda text: text.replace(",", "\t"),
    "header case": lambda text: text.split("\n", 1)[0].upper() + "\n" + text.split("\n", 1)[1],
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,\n\n"),
    "title": lambda text: "My results\n" + text,
    "spaces": lambda text: text.replace(",", " , "),
    "folders": lambda text: text.replace("\neval", "\neval\\eval").replace(
        "\ntest", "\n./test/test"
    ),
    "extensions": lambda text: text.replace("_1,", "_1.WAV,").replace("_2.wav", "_2"),
}


@pytest.mark.parametrize("change", AS_SAVED)
@pytest.mark.parametrize(("text", "read"), [(SCORES, read_scores), (LABELS, read_labels)])
def test_a_file_saved_by_a_spreadsheet_reads_like_a_clean_one(tmp_path, text, read, change):
    (tmp_path / "clean.csv").write_bytes(text.encode())
    (tmp_path / "saved.csv").write_bytes(AS_SAVED[change](text).encode())
    assert len(read(tmp_path / "clean.csv")) == 2
    assert read(tmp_path / "saved.csv") == read(tmp_path / "clean.csv")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_scores_survive_writing_exactly(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    scores = {f"test_드론, é_Back_{n}": value for n, value in enumerate(values)}
    write_scores(path, scores)
    assert read_scores(path) == scores


@pytest.mark.parametrize(
    ("text", "read", "message"),
    [
        (SCORES.replace("1.5", "nan"), read_scores, "line 2: eval_A_Back_normal_1 has 'nan'"),
        (SCORES.replace("2.25", "inf"), read_scores, "line 3: eval_A_Back_anomaly_2"),
        (SCORES.replace("1.5", ""), read_scores, "line 2"),
        (SCORES.replace("1.5", "1,5"), read_scores, "line 2: more cells"),
        (SCORES.replace(",", ";").replace("1.5", "1,500"), read_scores, "line 2.*'1,500'"),
        (
            SCORES + "EVAL_A_Back_normal_1.wav,3\n",
            read_scores,
            "repeated.*\n  EVAL_A_Back_normal_1",
        ),
        (SCORES.partition("\n")[2], read_scores, "needs a header"),
        ("File,Score\n", read_scores, "has no scores"),
        (LABELS.replace("normal,N", ",N"), read_labels, "line 2.*empty"),
        ("file_name,label\na,normal\nb,nomal\n", read_labels, "line 3.*'nomal' is not clearly"),
        (LABELS.replace("anomaly,PC4", "?,?"), read_labels, r"line 3.*'\?' is not clearly"),
        pytest.param(SCORES + "," * 2**19, read_scores, "longer than the limit", id="long line"),
        pytest.param(SCORES + "a,1\n" * 500_000, read_scores, "500,000 rows", id="many rows"),
        (LABELS.replace("normal,N", "nromal,N"), read_labels, "line 2.*contradicts"),
    ],
)
def test_bad_rows_are_named(tmp_path, text, read, message):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(RotorearError, match=message):
        read(tmp_path / "bad.csv")


def test_a_fault_may_go_by_any_word_that_its_type_backs(tmp_path):
    (tmp_path / "l.csv").write_text("file_name,label,fault_type\na,dented,MF2\nb,PC1,\nc,Faulty,\n")
    assert [(x.faulty, x.fault) for x in read_labels(tmp_path / "l.csv").values()] == [
        (True, "MF2"),
        (True, "PC1"),
        (True, ""),
    ]


def test_a_table_takes_memory_for_its_values_only(tmp_path):
    (path := tmp_path / "wide.csv").write_text("File,Score\n" + ",,,,,,,,,\n" * 50_000 + "a,1\n")
    tracemalloc.start()
    assert read_scores(path) == {"a": 1}
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert used < 3 * path.stat().st_size


def test_labels_are_read_from_their_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "labels.zip", "w") as archive:
        archive.writestr("some/test_labels_sorted.csv", LABELS)
        archive.writestr("__MACOSX/some/._test_labels_sorted.csv", "junk")
    assert [label.fault for label in read_labels(tmp_path / "labels.zip").values()] == ["", "PC4"]


def test_formulas_stay_text_and_numbers_stay_numbers():
    assert format_table([["=cmd|x", "@a", -1.5, "b"]]) == "'=cmd|x,'@a,-1.5,b\n"


@pytest.fixture
def entry(finished_run, data):
    """Somebody else's two files, with no record of where they came from."""
    folder = data.parent / "theirs"
    folder.mkdir()
    for path in (finished_run / "results/baseline").glob("*.csv"):
        (folder / path.name).write_bytes(path.read_bytes())
    return folder


def test_score_gives_the_figures_of_the_run_without_torch(cli, entry, finished_run):
    program = "import sys, rotorear.cli as c; c.main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", program, "score", entry, "--json"]
    printed = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    recorded = json.loads((finished_run / "results/baseline/metrics.json").read_text())
    assert printed["S"] == recorded["S"] > 0
    assert printed["auc"] == recorded["auc"]


@pytest.mark.parametrize("split", ["eval", "test"])
def test_score_names_missing_and_extra_rows(cli, entry, split):
    path = entry / f"{split}_score.csv"
    header, first, *rest = path.read_text().splitlines()
    path.write_text("\n".join([header, *rest, first.replace("_A_", "_Z_")]))
    message = cli.refuses("score", entry)
    assert f"1 missing:\n  {split}_A_Back" in message
    assert f"1 extra:\n  {split}_Z_Back" in message


def test_score_without_the_data_checks_against_the_labels_and_says_what_it_could_not(
    cli, entry, data
):
    labels = data.rename("elsewhere") / "test_labels_sorted.csv"
    out = cli.ok("score", entry, "--test-labels", labels).out
    assert "S = " in out
    assert "eval_score.csv was not checked" in out
    path = entry / "test_score.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "1 missing" in cli.refuses("score", entry, "--test-labels", labels)


@pytest.mark.parametrize(
    ("origin", "published", "note"),
    [
        ("official", True, "is the official"),
        (None, True, "only if it is that set"),
        ("simulated", False, "is simulated"),
    ],
)
def test_published_figures_stand_only_beside_official_data(cli, origin, published, note):
    names = [
        f"eval_{drone}_{direction}_{label}_{n:06d}"
        for drone in official.DRONES
        for direction in official.DIRECTIONS
        for label in ("normal", "anomaly")
        for n in range(30)
    ]
    Path("data/eval").mkdir(parents=True)
    for name in names:
        Path("data/eval", f"{name}.wav").touch()
    if origin:
        official.record_origin(Path("data"), {"eval": origin})
    write_scores(Path("eval_score.csv"), dict.fromkeys(names, 1.0))
    out = cli.ok("score", ".").out
    assert ("63.71" in out) == published
    assert note in out
