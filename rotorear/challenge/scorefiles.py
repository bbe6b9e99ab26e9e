"""The submission's score files."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rotorear.audio import EXTENSIONS
from rotorear.errors import RotorearError, listing
from rotorear.storage.files import write_file
from rotorear.storage.tables import format_table, load_table, name_key

_MAX_BAD_ROWS = 1000  # past so many bad rows, the rest of a file is not worth reading


def score_file(result_dir: Path, split: str) -> Path:
    return result_dir / f"{split}_score.csv"


def format_scores(scores: Mapping[str, float]) -> str:
    return format_table([("File", "Score"), *scores.items()])


def write_scores(path: Path, scores: Mapping[str, float]) -> None:
    write_file(path, format_scores(scores))


def read_scores(path: Path) -> dict[str, float]:
    """A score file's finite scores by clip name. Any other row is refused."""
    table = load_table(path, ["file", "score"])
    # Spreadsheets that write a decimal comma separate their columns with something else.
    decimal_mark = "."
    if table.delimiter != ",":
        has_points = any("." in row["score"] for _, row in load_table(path, ["file", "score"]).rows)
        decimal_mark = "." if has_points else ","
    scores: dict[str, float] = {}
    keys: set[str] = set()
    unusable, repeated = [], []
    for line, row in table.rows:
        try:
            score = float(row["score"].replace(decimal_mark, "."))
        except ValueError:
            score = math.nan
        if not (name := clip_name(row["file"])) or not math.isfinite(score):
            unusable.append(f"line {line}: {row['file']} has {row['score']!r}")
        elif name_key(name) in keys:
            repeated.append(name)
        keys.add(name_key(name))
        scores[name] = score
        if len(unusable) + len(repeated) > _MAX_BAD_ROWS:
            break
    refuse_repeats(path, repeated)
    if unusable:
        raise RotorearError(
            f"{path} needs a name and a finite number in each row:{listing(unusable)}"
        )
    if not scores:
        raise RotorearError(f"{path} has no scores.")
    return scores


def clip_name(cell: str) -> str:
    """A cell without its folder, its extension, and the quote that escapes a formula."""
    name = re.split(r"[\\/]|^'(?=[=+@-])", cell)[-1]
    stem, dot, extension = name.rpartition(".")
    return stem if (dot + extension).lower() in EXTENSIONS else name


def refuse_repeats(path: Path, repeated: Sequence[str]) -> None:
    if repeated:
        raise RotorearError(f"{path} has repeated rows for:{listing(repeated)}")
