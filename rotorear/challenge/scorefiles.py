"""The submission's score files."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from rotorear.audio import EXTENSIONS
from rotorear.errors import RotorearError, listing
from rotorear.storage.files import write_file
from rotorear.storage.tables import format_table, load_table, name_key

_MOST_BAD_ROWS = 1000  # past so many bad rows, the rest of a file is not worth reading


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
        if len(unusable) + len(repeated) > _MOST_BAD_ROWS:
            break
    refuse_repeats(path, repeated)
    if unusable:
        raise RotorearError(
            f"{path} needs a name and a finite number in each row:{listing(unusable)}"
        )
    if not scores:
        raise RotorearError(f"{path} has no scores.")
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
    if details := [f"\n{len(x)} {kind}:{listing(x)}" for kind, x in problems.items() if x]:
        raise RotorearError(f"{path} does not have the clips of {of}.{''.join(details)}")


def clip_name(cell: str) -> str:
    """Without a folder, an extension, or the quote that keeps it from being a formula."""
    name = re.split(r"[\\/]|^'(?=[=+@-])", cell)[-1]
    stem, dot, extension = name.rpartition(".")
    return stem if (dot + extension).lower() in EXTENSIONS else name


def refuse_repeats(path: Path, repeated: Sequence[str]) -> None:
    if repeated:
        raise RotorearError(f"{path} has repeated rows for:{listing(repeated)}")
