"""Labelled clips from class folders, a metadata CSV, or a Hugging Face data set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rotorear.audio import Encoded, Source, find_audio
from rotorear.clips import Clip
from rotorear.errors import RotorearError, import_extra, listing
from rotorear.storage.tables import column_key, load_table, name_key

HUB_DATA_SET = "rfcx/frugalai"
_HUB_CLASSES = ("chainsaw", "environment")  # in its labels, 0 is the chainsaw
_BACKGROUND_NAMES = frozenset(
    {"background", "environment", "good", "healthy", "negative", "no", "normal", "ok", "other"}
)


class Classes(NamedTuple):
    names: tuple[str, ...]
    background: bool  # whether the first is "nothing to report". Of two classes, it always is


@dataclass(frozen=True)
class Labelled:
    clips: list[Clip]
    labels: dict[str, str]  # by clip name, in lower case
    groups: dict[str, str] = field(default_factory=dict)  # the column to cross-validate by
    has_empty_clips: bool = False  # by its authors' own account, so they are not the user's to fix


def read_labelled(
    data: str, split: str, column: str | None = None, label_column: str | None = None
) -> Labelled:
    """`split` applies to a Hugging Face data set, and `column` names one more column to read."""
    path, label, asked = Path(data), label_column or "label", column or label_column
    if data == HUB_DATA_SET and not path.exists():
        labelled = _from_hub(data, split, label, column)
    elif not path.exists():
        raise RotorearError(f"There is no {data}. Give a folder, a CSV, or {HUB_DATA_SET}.")
    elif path.is_file():
        labelled = _from_table(path, label, column)
    elif any(path.glob("*.parquet")) or any(path.glob("data/*.parquet")):
        labelled = _from_hub(str(path.absolute()), split, label, column)
    elif (path / "metadata.csv").is_file() and (asked or len(_class_folders(path)) < 2):
        labelled = _from_table(path / "metadata.csv", label, column)
    elif asked:
        raise RotorearError(f"{data} has no metadata.csv to hold the column {asked}.")
    else:
        labelled = _from_folders(path)
    if not labelled.clips:
        raise RotorearError(f"{data} has no clips.")
    return labelled


def choose_classes(
    labels: Sequence[str],
    positive: str | None = None,
    background: str | None = None,
    tie: str | None = None,
) -> Classes:
    """The background comes first: as told, by its name or, of two classes, the commoner.

    Where all that leaves it open, `tie` is the positive one of two, and more have no background.
    """
    counts = Counter(labels)
    names, found = sorted(counts), [f"{x!r}: {count} clips" for x, count in counts.most_common()]
    if len(names) < 2:
        raise RotorearError(f"There must be two classes or more, but there is:{listing(found)}")
    for role, name in (("--positive", positive), ("--background", background)):
        if name is not None and name_key(name) not in counts:
            raise RotorearError(f"{role} must be one of the classes, not {name!r}:{listing(found)}")
    if positive is not None and len(names) > 2:
        raise RotorearError(f"--positive is for two classes, but there are:{listing(found)}")
    candidates = [x for x in names if positive is None or x != name_key(positive)]
    if background is not None:
        if (background := name_key(background)) not in candidates:
            raise RotorearError(f"{background!r} cannot be both the positive and the background.")
    elif positive is not None:
        [background] = candidates
    elif len(named := _BACKGROUND_NAMES & counts.keys()) == 1:
        [background] = named
    elif len(names) == 2:
        if tie is None and counts[names[0]] == counts[names[1]]:
            raise RotorearError(
                f"Say with --positive whether {names[0]!r} or {names[1]!r} is to be detected."
            )
        background = max(names, key=lambda name: (counts[name], name != tie))
    ordered = sorted(names, key=lambda name: name != background)
    return Classes(tuple(ordered), background is not None)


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


def _from_table(path: Path, label: str, column: str | None) -> Labelled:
    needed = ["file_name", column_key(label), *([column_key(column)] if column else [])]
    clips, labels, groups = [], {}, {}
    for line, row in load_table(path, needed).rows:
        if empty := [name for name in needed if not row[name]]:
            raise RotorearError(f"{path}, line {line}: {empty[0]} is empty.")
        file = path.parent / row["file_name"].replace("\\", "/")
        if str(file) in labels:
            raise RotorearError(f"{path}, line {line}: {row['file_name']} is listed twice.")
        clips.append(Clip(str(file), file))
        labels[str(file)] = name_key(row[needed[1]])
        if column:
            groups[str(file)] = name_key(row[needed[-1]])
    return Labelled(clips, labels, groups)


def _from_hub(name: str, split: str, label: str, column: str | None) -> Labelled:
    datasets = import_extra("datasets", "hub")
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or it calls home, even for local files
    try:
        rows = datasets.load_dataset(name, split=split)
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        gated = " It is gated: accept its terms on huggingface.co, then run `hf auth login`."
        raise RotorearError(
            f"Cannot load {name}: {error}{gated * (name == HUB_DATA_SET)}"
        ) from error
    if missing := {"audio", label, column or label} - set(rows.column_names):
        raise RotorearError(f"{name} has no column {', '.join(sorted(missing))}.")
    # The Arrow table is mapped from disk and leaves the audio encoded, for soundfile to decode.
    table = rows.data
    names = [f"{split} row {number}" for number in range(len(rows))]
    clips = [
        Clip(row, _hub_audio(cell, row)) for row, cell in zip(names, table["audio"], strict=True)
    ]
    values = table[label].to_pylist()
    bare = _HUB_CLASSES if label == "label" and set(values) <= {0, 1} else ()
    classes = dict(enumerate(getattr(rows.features[label], "names", bare)))
    labels = [name_key(str(classes.get(value, value))) for value in values]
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
