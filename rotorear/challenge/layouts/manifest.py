"""Any data, listed in a CSV."""

import difflib
import os
import re
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rotorear.challenge.labels import parse_label
from rotorear.challenge.layouts.base import LabelledClip, Layout
from rotorear.challenge.scorefiles import clip_name
from rotorear.errors import RotorearError, listing
from rotorear.storage.tables import load_table, name_key

_SPLITS = {"train": "train", "training": "train", "test": "test"}
_SPLITS |= dict.fromkeys(["eval", "val", "valid", "validation", "dev"], "eval")
_ALIASES = {"drone": "group", "direction": "condition"}
# Most columns may be left out, so one under another name would be dropped without a word.
_NAMES_FOR = {
    "group": ["group", "drone", "uav", "machine", "airframe"],
    "condition": ["condition", "direction", "section", "manoeuvre"],
    "label": ["label"],
    "fault_type": ["fault_type"],
}


class Manifest(Layout):
    place_setting = "manifest"

    def has(self, split: str) -> bool:
        return split in self._rows

    def _list(self, split: str) -> list[LabelledClip]:
        if not self.has(split):
            raise RotorearError(f"{self.place(split)} has no rows of the split {split}.")
        rows = self._rows[split]
        names = [clip_name(clip.name).strip() for clip in rows]
        if len(set(map(name_key, names))) < len(names):  # then their folders must tell them apart
            names = [clip_name(re.sub(r"\s*/", "_", clip.name)).strip() for clip in rows]
        counts = Counter(map(name_key, names))
        if clash := [c.name for c, x in zip(rows, names, strict=True) if counts[name_key(x)] > 1]:
            raise RotorearError(f"{self.place(split)}: these would share a name:{listing(clash)}")
        clips = [replace(clip, name=name) for clip, name in zip(rows, names, strict=True)]
        return sorted(clips, key=lambda clip: clip.name)

    @cached_property
    def _rows(self) -> dict[str, list[LabelledClip]]:
        if (path := self.settings.manifest) is None:
            raise RotorearError("--layout manifest needs --manifest FILE.")
        splits: dict[str, list[LabelledClip]] = {}
        lines: dict[str, int] = {}
        table = load_table(path, ["file", "split"])
        _refuse_near_misses(path, table.columns)
        for line, row in table.rows:
            where, file = f"{path}, line {line}", row["file"].replace("\\", "/")
            for alias in _ALIASES.keys() & row.keys():
                if name_key(row.setdefault(_ALIASES[alias], row[alias])) != name_key(row[alias]):
                    raise RotorearError(
                        f"{where}: {alias} and {_ALIASES[alias]} are two names for one column, but "
                        "they differ. Rename the one that is not meant."
                    )
            if empty := [key for key in ("file", "group") if row.get(key) == ""]:
                raise RotorearError(f"{where}: {empty[0]} is empty.")
            if (split := _SPLITS.get(row["split"].lower())) is None:
                raise RotorearError(
                    f"{where}: split must be train, eval or test, not {row['split']!r}."
                )
            if (first := lines.setdefault(os.path.realpath(path.parent / file), line)) != line:
                raise RotorearError(f"{where}: {file} is already listed on line {first}.")
            group, condition = row.get("group", "all").upper(), row.get("condition", "").lower()
            clip = LabelledClip(file, path.parent / file, group, condition)
            if row.get("label"):
                clip = clip.with_label(parse_label(file, row, where))
            if split == "train" and clip.faulty:
                raise RotorearError(f"{where}: a faulty clip is not for training.")
            splits.setdefault(split, []).append(clip)
        return splits


def _refuse_near_misses(path: Path, columns: list[str]) -> None:
    """Refuse a column such as `grop` or `drone_id` where the one that it resembles is missing."""
    present = {_ALIASES.get(column, column) for column in columns}
    for column in sorted(present - _NAMES_FOR.keys()):
        for meant in sorted(_NAMES_FOR.keys() - present):
            words = [column, *re.findall("[a-z]+", column)]
            if any(difflib.get_close_matches(word, _NAMES_FOR[meant], 1, 0.8) for word in words):
                raise RotorearError(
                    f"{path} has a column {column!r}. Did you mean {meant!r}? If not, remove it."
                )
