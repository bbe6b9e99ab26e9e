"""Labels: the words for them, and the challenge's table of test labels."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rotorear.audio import is_clutter
from rotorear.challenge.official import LABELS_FILE
from rotorear.challenge.scorefiles import clip_name, refuse_repeats
from rotorear.errors import RotorearError
from rotorear.storage.tables import Table, load_table, name_key, read_table

_NORMAL = r"normal|healthy|good|n|ok|0(\.0)?|false"
_FAULT_TYPE = r"(mf|pc)\d"
_FAULTY = (
    rf"anomal(y|ous)|abnormal|fault(y)?|defect(ive)?|damaged|broken|bad|1(\.0)?|true|{_FAULT_TYPE}"
)


@dataclass(frozen=True, slots=True)
class Label:
    name: str
    faulty: bool
    fault: str


def parse_label(name: str, row: dict[str, str], where: str) -> Label:
    """A word that is neither plainly normal nor a fault needs a `fault_type` to back it."""
    word, fault = row["label"], row.get("fault_type", "").upper()
    faulty = not re.fullmatch(_NORMAL, word, re.I)
    if re.fullmatch(_NORMAL if faulty else _FAULT_TYPE, fault, re.I):
        raise RotorearError(f"{where}: label {word!r} contradicts fault type {fault}.")
    if faulty and not re.fullmatch(_FAULTY, word, re.I) and not fault[:1].isalpha():
        raise RotorearError(
            f"{where}: the label {word!r} is not clearly normal or a fault. Write normal or "
            "anomaly, or name the fault in a fault_type column."
        )
    if re.fullmatch(_FAULT_TYPE, word, re.I):
        fault = fault or word.upper()
    return Label(name, faulty, fault if faulty else "")


def find_labels(test_dir: Path) -> Path | None:
    """The test labels that lie beside a test folder, unpacked or not."""
    beside = test_dir.absolute().parent
    for path in [beside / LABELS_FILE, *sorted(beside.glob("*test_labels*"))]:
        if path.is_file() and path.suffix.lower() in (".csv", ".zip") and not is_clutter(path.name):
            return path
    return None


def read_labels(path: Path) -> dict[str, Label]:
    """The labels in a CSV, or in a zip that holds one, by `name_key`."""
    load = _load_zipped_table if path.suffix.lower() == ".zip" else load_table
    labels, repeated = {}, []
    for line, row in load(path, ["file_name", "label"]).rows:
        if not (name := clip_name(row["file_name"])) or not row["label"]:
            raise RotorearError(f"{path}, line {line}: the file name or the label is empty.")
        if name_key(name) in labels:
            repeated.append(name)
        labels[name_key(name)] = parse_label(name, row, f"{path}, line {line}")
    refuse_repeats(path, repeated)
    return labels


def _load_zipped_table(path: Path, required: Sequence[str]) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            tables = (name for name in archive.namelist() if name.lower().endswith(".csv"))
            names = [name for name in tables if not any(map(is_clutter, name.split("/")))]
            if len(names) != 1:
                raise RotorearError(f"{path} should hold one CSV, and holds {len(names)}.")
            with archive.open(names[0]) as file:
                return read_table(file, path, required)
    except zipfile.BadZipFile as error:
        raise RotorearError(f"{path} is not an intact zip archive: {error}.") from error
