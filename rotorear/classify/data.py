"""The classifier's input: labelled clips, their classes, and their windows of audio."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rotorear.audio import Encoded, Source, find_audio
from rotorear.classify.features import RATE, SAMPLES, SECONDS
from rotorear.clips import Clip, Clips, read_clips
from rotorear.config import Settings
from rotorear.errors import RotorearError, import_extra, listing
from rotorear.storage.tables import column_key, load_table, name_key

log = logging.getLogger(__name__)

HUB_DATA_SET = "rfcx/frugalai"
_HUB_CLASSES = ("chainsaw", "environment")  # in its labels, 0 is the chainsaw
_BACKGROUND_NAMES = "background|environment|good|healthy|negative|no|none|normal|ok|other"
_SILENCE = 1e-4  # peak to peak: 16-bit dither, which lies under the spectrogram's floor


@dataclass(frozen=True)
class Labelled:
    clips: list[Clip]
    labels: dict[str, str]  # by clip name
    groups: dict[str, str] = field(default_factory=dict)  # the column to cross-validate by
    has_empty_clips: bool = False  # as the Hugging Face set does; they are not the user's to fix


class Classes(NamedTuple):
    names: tuple[str, ...]  # as the user spells them. Of two, the second is the positive class
    background: bool  # whether the first means "nothing to report"

    def number(self, label: object) -> int:
        """A label's position among the classes, whatever its case."""
        if (key := name_key(str(label))) not in (keys := list(map(name_key, self.names))):
            raise RotorearError(f"The classes are {', '.join(self.names)}, and not {label!r}.")
        return keys.index(key)


def choose_classes(
    labels: Iterable[str], positive: object = None, background: object = None, *, ask: bool = True
) -> Classes:
    """The background is the class that the user names, or that is named like one.

    Otherwise there is no background. With `ask`, that is an error for two classes.
    """
    spellings: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        spellings.setdefault(name_key(label), label)
    keys = sorted(spellings)
    classes = Classes(tuple(spellings[key] for key in keys), False)
    names = ", ".join(map(repr, classes.names))
    if len(keys) < 2:
        raise RotorearError(f"There must be two classes or more, but there is only {names}.")
    if positive is not None and len(keys) > 2:
        raise RotorearError(f"--positive is for two classes, but there are {names}.")
    if positive is not None:
        keys.append(keys.pop(classes.number(positive)))
    if background in ("none", "None") and "none" not in keys:
        candidates = []
    elif background is not None:
        candidates = [name_key(classes.names[classes.number(background)])]
        if positive is not None and candidates != keys[:1]:
            raise RotorearError(f"{background!r} cannot be both the positive and the background.")
    elif positive is not None:
        candidates = keys[:1]
    elif len(candidates := _named_like_a_background(keys)) != 1:
        question = (
            f"The names {names} do not say which class is the background, which unknown sounds "
            "belong to. Name it with --background CLASS, or give --background none."
        )
        if ask and len(keys) == 2:
            raise RotorearError(question)
        log.warning("%s Training without one: any sound will get one of these classes.", question)
        candidates = []
    keys.sort(key=lambda key: key not in candidates)
    return Classes(tuple(spellings[key] for key in keys), bool(candidates))


def _named_like_a_background(keys: list[str]) -> list[str]:
    """Names such as `healthy` or, failing that, `no_fault` beside `fault`."""
    named = [key for key in keys if re.fullmatch(_BACKGROUND_NAMES, key)]
    return named or [key for key in keys if re.sub(r"^no[ _-]?", "", key) in set(keys) - {key}]


def read_labelled(
    data: str,
    label_column: str | None = None,
    group_column: str | None = None,
    split: str | None = None,
    default_split: str = "train",
) -> Labelled:
    """Read class folders, a CSV, or a Hugging Face data set, which alone has splits."""
    path, label, column_asked = Path(data), label_column or "label", label_column or group_column
    is_parquet = any(path.glob("*.parquet")) or any(path.glob("data/*.parquet"))
    if is_parquet or (data == HUB_DATA_SET and not path.exists()):
        name = str(path.absolute()) if is_parquet else data
        labelled = _from_hub(name, split or default_split, label, group_column)
    elif not path.exists():
        raise RotorearError(f"There is no {data}. Give a folder, a CSV, or {HUB_DATA_SET}.")
    elif split is not None:
        raise RotorearError(f"--split is for a Hugging Face data set, and {data} is not one.")
    elif path.is_file():
        labelled = _from_table(path, label, group_column)
    else:
        folders = {file: file.relative_to(path).parts[:-1] for file in find_audio(path)}
        labels = {str(file): parts[0] for file, parts in folders.items() if parts}
        if (path / "metadata.csv").is_file() and (column_asked or len(set(labels.values())) < 2):
            labelled = _from_table(path / "metadata.csv", label, group_column)
        elif column_asked:
            raise RotorearError(f"{data} has no metadata.csv to hold the column {column_asked}.")
        elif loose := [file for file, parts in folders.items() if not parts]:
            raise RotorearError(f"Each clip must be in its class's sub-folder:{listing(loose)}")
        else:
            labelled = Labelled([Clip(str(file), file) for file in folders], labels)
    if not labelled.clips:
        raise RotorearError(f"{data} has no clips.")
    return labelled


def _from_table(path: Path, label: str, group: str | None) -> Labelled:
    needed = [column_key(name) for name in ("file_name", label, group) if name]
    labelled = Labelled([], {})
    for line, row in load_table(path, needed).rows:
        if empty := [name for name in needed if not row[name]]:
            raise RotorearError(f"{path}, line {line}: {empty[0]} is empty.")
        file = path.parent / row["file_name"].replace("\\", "/")
        if str(file) in labelled.labels:
            raise RotorearError(f"{path}, line {line}: {row['file_name']} is listed twice.")
        labelled.clips.append(Clip(str(file), file))
        labelled.labels[str(file)] = row[column_key(label)]
        if group:
            labelled.groups[str(file)] = name_key(row[column_key(group)])
    return labelled


def _from_hub(name: str, split: str, label: str, group: str | None) -> Labelled:
    datasets = import_extra("datasets", "hub")
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or it calls home, even for local files
    try:
        rows = datasets.load_dataset(name, split=split)
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        gated = " It is gated: accept its terms on huggingface.co, then run `hf auth login`."
        advice = gated if name == HUB_DATA_SET else ""
        raise RotorearError(f"Cannot load {name}: {error}{advice}") from error
    if missing := {"audio", label, group or label} - set(rows.column_names):
        raise RotorearError(f"{name} has no column {', '.join(sorted(missing))}.")
    table = rows.data  # it is mapped from disk, and leaves the audio encoded
    values = table[label].to_pylist()
    unnamed = _HUB_CLASSES if label == "label" and set(values) <= {0, 1} else ()
    class_names = dict(enumerate(getattr(rows.features[label], "names", unnamed)))
    labels = {f"{split} row {n}": str(class_names.get(x, x)) for n, x in enumerate(values)}
    clips = [Clip(row, _hub_audio(x, row)) for row, x in zip(labels, table["audio"], strict=True)]
    groups = dict(zip(labels, map(str, table[group].to_pylist()), strict=True)) if group else {}
    return Labelled(clips, labels, groups, has_empty_clips=True)


def _hub_audio(cell: Any, name: str) -> Source:
    """An audio cell holds a file's bytes, or else its path."""
    if cell.is_valid and cell["bytes"].is_valid:
        return Encoded(memoryview(cell["bytes"].as_buffer()), name)
    has_path = cell.is_valid and cell["path"].is_valid
    return Path(cell["path"].as_py()) if has_path else Encoded(b"", name)


def decode(clips: list[Clip], settings: Settings, *, skip_bad: bool = False) -> Clips:
    skip, threads = skip_bad or settings.skip_bad, settings.n_workers
    return read_clips(clips, RATE, threads=threads, skip_bad=skip, seconds=SECONDS, lenient=True)


def decode_labelled(
    data: Labelled, classes: Classes, settings: Settings
) -> tuple[Clips, NDArray[np.int64]]:
    """The usable clips, and each one's index into the classes."""
    numbers = {label: classes.number(label) for label in sorted(set(data.labels.values()))}
    clips = decode(data.clips, settings, skip_bad=data.has_empty_clips)
    return clips, np.array([numbers[data.labels[clip.name]] for clip in clips])


def to_half(windows: Tensor) -> Tensor:
    return windows.clamp(-6e4, 6e4).half()


def batches(clips: Clips, size: int) -> Iterator[Tensor]:
    return (to_half(torch.from_numpy(windows)) for windows in clips.batches(size))


def stack_windows(clips: Clips, spare: int = 0) -> Tensor:
    """All windows in one float16 tensor, with room for `spare` more."""
    audio = torch.empty(len(clips.owners) + spare, SAMPLES, dtype=torch.float16)
    for number, batch in enumerate(batches(clips, 256)):
        audio[256 * number :][: len(batch)] = batch
    return audio


def is_silent(windows: Tensor) -> Tensor:
    """Which windows are digital silence. Every 499th sample rules most out, which saves time."""
    silent = (windows[:, ::499] - windows[:, :1]).abs().amax(1) < _SILENCE
    suspects = windows[silent]
    return silent.masked_scatter(silent, suspects.amax(1) - suspects.amin(1) < _SILENCE)
