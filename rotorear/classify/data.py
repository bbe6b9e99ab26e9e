"""Labelled clips from class folders, a metadata CSV, or a Hugging Face data set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rotorear.audio import Encoded, Source, find_audio
from rotorear.clips import Clip
from rotorear.errors import RotorearError, import_extra, listing
from rotorear.storage.tables import column_key, load_table, name_key

HUB_DATA_SET = "rfcx/frugalai"
_HUB_CLASSES = ("chainsaw", "environment")  # in its labels, 0 is the chainsaw
_BACKGROUND_NAMES = frozenset(
    {"background", "environment", "good", "healthy", "negative", "no", "normal", "ok", "other"}
)


@dataclass(frozen=True)
class Labelled:
    clips: list[Clip]
    labels: dict[str, str]  # by clip name, in lower case
    groups: dict[str, str] = field(default_factory=dict)  # the column to cross-validate by
    has_empty_clips: bool = False  # by its authors' own account, so they are not the user's to fix


def read_labelled(data: str, split: str, column: str | None = None) -> Labelled:
    """`split` applies to a Hugging Face data set, and `column` names one more column to read."""
    path = Path(data)
    if data == HUB_DATA_SET and not path.exists():
        labelled = _from_hub(data, split, column)
    elif not path.exists():
        raise RotorearError(f"There is no {data}. Give a folder, a CSV, or {HUB_DATA_SET}.")
    elif path.is_file():
        labelled = _from_table(path, column)
    elif any(path.glob("*.parquet")) or any(path.glob("data/*.parquet")):
        labelled = _from_hub(str(path.absolute()), split, column)
    elif (path / "metadata.csv").is_file() and (column or len(_class_folders(path)) < 2):
        labelled = _from_table(path / "metadata.csv", column)
    elif column:
        raise RotorearError(f"{data} has no metadata.csv to hold the column {column}.")
    else:
        labelled = _from_folders(path)
    if not labelled.clips:
        raise RotorearError(f"{data} has no clips.")
    return labelled


def choose_classes(labels: Sequence[str], positive: str | None) -> tuple[str, str]:
    """The background class and the positive one: as told, by their names, or else the rarer."""
    counts = Counter(labels)
    if len(counts) != 2:
        found = [f"{name!r}: {count} clips" for name, count in counts.most_common()]
        raise RotorearError(f"There must be exactly two classes, but there are:{listing(found)}")
    (common, most), (rare, fewest) = counts.most_common()
    if positive is not None:
        if name_key(positive) not in counts:
            raise RotorearError(f"--positive must be {common!r} or {rare!r}, not {positive!r}.")
        return (common, rare) if name_key(positive) == rare else (rare, common)
    if (common in _BACKGROUND_NAMES) != (rare in _BACKGROUND_NAMES):
        return (common, rare) if common in _BACKGROUND_NAMES else (rare, common)
    if most == fewest:
        raise RotorearError(
            f"Say with --positive whether {common!r} or {rare!r} is to be detected."
        )
    return common, rare


def _class_folders(root: Path) -> set[str]:
    return {file.relative_to(root).parts[0] for file in find_audio(root) if file.parent != root}


def _from_folders(root: Path) -> Labelled:
    files = find_audio(root)
    if loose := [file for file in files if file.parent == root]:
        raise RotorearError(
            f"{root} needs a sub-folder for each class. In none are:{listing(loose)}"
        )
    labels = {str(file): name_key(file.relative_to(root).parts[0]) for file in files}
    return Labelled([Clip(str(file), file) for file in files], labels)


def _from_table(path: Path, column: str | None) -> Labelled:
    needed = ["file_name", "label", *([column_key(column)] if column else [])]
    clips, labels, groups = [], {}, {}
    for line, row in load_table(path, needed).rows:
        if empty := [name for name in needed if not row[name]]:
            raise RotorearError(f"{path}, line {line}: {empty[0]} is empty.")
        file = path.parent / row["file_name"].replace("\\", "/")
        if str(file) in labels:
            raise RotorearError(f"{path}, line {line}: {row['file_name']} is listed twice.")
        clips.append(Clip(str(file), file))
        labels[str(file)] = name_key(row["label"])
        if column:
            groups[str(file)] = name_key(row[needed[-1]])
    return Labelled(clips, labels, groups)


def _from_hub(name: str, split: str, column: str | None) -> Labelled:
    datasets = import_extra("datasets", "hub")
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or it calls home, even for local files
    try:
        rows = datasets.load_dataset(name, split=split)
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        gated = " It is gated: accept its terms on huggingface.co, then run `hf auth login`."
        raise RotorearError(
            f"Cannot load {name}: {error}{gated * (name == HUB_DATA_SET)}"
        ) from error
    if missing := {"audio", "label", column or "label"} - set(rows.column_names):
        raise RotorearError(f"{name} has no column {', '.join(sorted(missing))}.")
    classes = dict(enumerate(getattr(rows.features["label"], "names", _HUB_CLASSES)))
    # The Arrow table is mapped from disk and leaves the audio encoded, for soundfile to decode.
    table = rows.data
    names = [f"{split} row {number}" for number in range(len(rows))]
    clips = [
        Clip(row, _hub_audio(cell, row)) for row, cell in zip(names, table["audio"], strict=True)
    ]
    labels = [name_key(str(classes.get(label, label))) for label in table["label"].to_pylist()]
    groups = dict(zip(names, map(str, table[column].to_pylist()), strict=True)) if column else {}
    return Labelled(clips, dict(zip(names, labels, strict=True)), groups, has_empty_clips=True)


def _hub_audio(cell: Any, name: str) -> Source:
    """An audio cell holds a file's bytes, or else its path."""
    if cell.is_valid and cell["bytes"].is_valid:
        return Encoded(memoryview(cell["bytes"].as_buffer()), name)
    return (
        Path(cell["path"].as_py())
        if cell.is_valid and cell["path"].is_valid
        else Encoded(b"", name)
    )
