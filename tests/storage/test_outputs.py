"""Nothing of the user's is lost when a file is written."""

import csv
import io
import os
import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from rotorear.errors import RotorearError
from rotorear.pages.style import encode
from rotorear.storage.files import prepare_folder, replace_keeping_earlier, write_file
from rotorear.storage.outputs import PLOT, prepare_outputs
from rotorear.storage.tables import read_table, write_sheet


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_a_private_file_and_its_kept_copy_stay_private(tmp_path):
    write_file(path := tmp_path / "a.onnx", b"one")
    path.chmod(0o600)
    replace_keeping_earlier(path, b"two")
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o600] * 2


def test_each_earlier_content_is_kept_once(tmp_path):
    for content in (b"one", b"one", b"two", b"one", b"two"):
        replace_keeping_earlier(tmp_path / "a[1].onnx", content)
    assert contents(tmp_path) == {"a[1].onnx": b"two", "a[1].1.onnx": b"one", "a[1].2.onnx": b"two"}


@pytest.mark.parametrize(
    "edited",
    [
        b"file,score,notes\na,1,new motor\n",
        b"file,score\na,1,new motor\n",
        b"file,score\na,1\nnew motor\n",
        b"file,score\r\na (new motor),1\r\n",
    ],
)
def test_a_table_that_was_edited_is_kept_beside_the_new_one(tmp_path, edited):
    for score in (1, 2):
        write_sheet(path := tmp_path / "t.csv", [("file", "score"), ("é,", score)])
    assert list(contents(tmp_path)) == ["t.csv"]
    path.write_bytes(edited)
    write_sheet(path, [("file", "score"), ("a", 3)])
    assert contents(tmp_path) == {"t.csv": b"file,score\na,3\n", "t.1.csv": edited}


@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_only_a_plot_of_rotorear_s_is_replaced(tmp_path, kind):
    write_file(path := tmp_path / f"plot.{kind}", encode(Figure((1, 1)), kind))
    prepare_outputs((path, PLOT))
    Figure((1, 1)).savefig(path)
    with pytest.raises(RotorearError, match="left as it is"):
        prepare_outputs((path, PLOT))


def test_an_unwritable_folder_is_refused_at_the_first_try(tmp_path, monkeypatch):
    prepare_folder(tmp_path)
    assert contents(tmp_path) == {}
    tries = []

    def refuse(path, *_):
        tries.append(Path(path).parent)
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        with pytest.raises(RotorearError, match="Permission denied"):
            prepare_folder(tmp_path)
    assert tries == [tmp_path]


@given(
    st.lists(st.text('a",;\n', min_size=1).map("<{}>".format), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_quoted_cells_are_read_and_an_open_quote_is_refused(notes, delimiter):
    rows = [("id", "note"), *enumerate(notes)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    table = read_table(io.BytesIO(content := text.getvalue().encode()), "t", ["id", "note"])
    assert [row["note"] for _, row in table.rows] == notes
    with pytest.raises(RotorearError, match="not closed"):
        list(read_table(io.BytesIO(content + f'9{delimiter}"a'.encode()), "t", ["id", "note"]).rows)
