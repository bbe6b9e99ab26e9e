"""The submission's score files, and the test labels."""

import math
import re
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rotorear.audio import EXTENSIONS, is_clutter
from rotorear.challenge.official import LABELS_FILE
from rotorear.errors import RotorearError, listing
from rotorear.storage.files import write_file
from rotorear.storage.tables import Table, format_table, load_table, name_key, read_table

_NORMAL_WORDS = frozenset({"normal", "healthy", "n", "ok", "0", "0.0", "false"})


@dataclass(frozen=True)
class Label:
    name: str
    faulty: bool
    fault: str


def score_file(result_dir: Path, split: str) -> Path:
    return result_dir / f"{split}_score.csv"


def write_scores(path: Path, scores: Mapping[str, float]) -> None:
    write_file(path, format_table([("File", "Score"), *scores.items()]))


def read_scores(path: Path) -> dict[str, float]:
    """A score file's finite scores by clip name. Any other row is refused."""
    table = load_table(path, ["file", "score"])
    if not table.rows:
        raise RotorearError(f"{path} has no scores.")
    _refuse_repeats(path, (_clip_name(row["file"]) for row in table.rows.values()))
    # Spreadsheets that write a decimal comma separate their columns with something else.
    has_points = any("." in row["score"] for row in table.rows.values())
    decimal_mark = "," if table.delimiter != "," and not has_points else "."
    scores, unusable = {}, []
    for line, row in table.rows.items():
        try:
            score = float(row["score"].replace(decimal_mark, "."))
        except ValueError:
            score = math.nan
        if not math.isfinite(score) or not row["file"]:
            unusable.append(f"line {line}: {row['file']} has {row['score']!r}")
        scores[_clip_name(row["file"])] = score
    if unusable:
        raise RotorearError(
            f"{path} needs a name and a finite number in each row:{listing(unusable)}"
        )
    return scores


def check_same_clips(
    path: Path, names: Collection[str], expected: Collection[str], of: object
) -> None:
    """Refuse a score file that does not have exactly the expected clips."""
    have, want = set(map(name_key, names)), set(map(name_key, expected))
    problems = {
        "missing": [name for name in expected if name_key(name) not in have],
        "extra": [name for name in names if name_key(name) not in want],
    }
    if details := [
        f"\n{len(found)} {kind}:{listing(found)}" for kind, found in problems.items() if found
    ]:
        raise RotorearError(f"{path} does not have the clips of {of}.{''.join(details)}")


def find_labels(test_dir: Path) -> Path | None:
    """The test labels that lie beside a test folder, unpacked or not."""
    beside = test_dir.absolute().parent
    candidates = [beside / LABELS_FILE, *sorted(beside.glob("*test_labels*"))]
    return next(
        (
            path
            for path in candidates
            if path.is_file()
            and path.suffix.lower() in (".csv", ".zip")
            and not is_clutter(path.name)
        ),
        None,
    )


def read_labels(path: Path) -> dict[str, Label]:
    """The labels in a CSV, or in a zip that holds one, by `name_key`."""
    load = _load_zipped_table if path.suffix.lower() == ".zip" else load_table
    rows = load(path, ["file_name", "label"]).rows
    _refuse_repeats(path, (_clip_name(row["file_name"]) for row in rows.values()))
    labels = {}
    for line, row in rows.items():
        name, fault = _clip_name(row["file_name"]), row.get("fault_type", "").upper()
        if not name or not row["label"]:
            raise RotorearError(f"{path}, line {line}: the file name or the label is empty.")
        faulty = row["label"].lower() not in _NORMAL_WORDS
        if fault == "N" if faulty else re.fullmatch(r"(MF|PC)\d", fault):
            raise RotorearError(
                f"{path}, line {line}: label {row['label']!r} contradicts fault type {fault}."
            )
        labels[name_key(name)] = Label(name, faulty, fault if faulty else "")
    return labels


def _clip_name(cell: str) -> str:
    name = re.split(r"[\\/]", cell)[-1]
    stem, dot, extension = name.rpartition(".")
    return stem if (dot + extension).lower() in EXTENSIONS else name


def _refuse_repeats(path: Path, names: Iterable[str]) -> None:
    seen, repeated = set(), []
    for name in filter(None, names):
        if name_key(name) in seen:
            repeated.append(name)
        seen.add(name_key(name))
    if repeated:
        raise RotorearError(f"{path} has repeated rows for:{listing(repeated)}")


def _load_zipped_table(path: Path, required: Sequence[str]) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [
                name
                for name in archive.namelist()
                if name.lower().endswith(".csv") and not any(map(is_clutter, name.split("/")))
            ]
            if len(names) != 1:
                raise RotorearError(f"{path} should hold one CSV, and holds {len(names)}.")
            with archive.open(names[0]) as file:
                return read_table(file, path, required)
    except zipfile.BadZipFile as error:
        raise RotorearError(f"{path} is not a sound zip archive: {error}.") from error
