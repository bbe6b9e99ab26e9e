"""The challenge's three folders."""

from collections.abc import Sequence
from pathlib import Path

from rotorear.challenge.labels import find_labels, read_labels
from rotorear.challenge.layouts.base import SPLITS, LabelledClip, Layout, Truth
from rotorear.challenge.official import Origin, origin_of
from rotorear.clips.names import list_split, parse_names
from rotorear.errors import RotorearError, listing
from rotorear.storage.tables import name_key


class Icsv31(Layout):
    place_setting = "{split}_dir"
    group_name, condition_name = "drone", "direction"

    def keys_in_use(self) -> set[str]:
        keys = super().keys_in_use() | {"test_labels"}
        if any(self.place(split).is_relative_to(self.settings.data_dir) for split in SPLITS):
            keys.add("data_dir")
        return keys

    def has(self, split: str) -> bool:
        return self.place_key(split) in self.settings.chosen or self.place(split).exists()

    def _list(self, split: str) -> list[LabelledClip]:
        return [LabelledClip(**vars(clip)) for clip in list_split(self.place(split), split)]

    def truth(self, split: str, names: Sequence[str], source: Path) -> Truth:
        """From the clips' names, or the table of test labels. The audio need not be at hand."""
        folder, chosen = self.place(split), self.settings.test_labels
        clips = [
            LabelledClip(name, folder, fields.drone, fields.direction, fields.faulty)
            for name, fields in zip(names, parse_names(list(names), split, source), strict=True)
        ]
        unlabelled = any(clip.faulty is None for clip in clips)
        if split != "test" or (table := chosen or find_labels(folder)) is None:
            reason = f"no test labels lie beside {folder} (give --test-labels)"
            return Truth(clips, reason if unlabelled else "")
        labels = read_labels(table)
        if unknown := [name for name in names if name_key(name) not in labels]:
            problem = f"{table} has no label for {len(unknown)} of the test clips"
            if chosen:
                raise RotorearError(f"{problem}:{listing(unknown)}")
            return Truth(clips, f"{problem}, such as {unknown[0]}" if unlabelled else "")
        return Truth([clip.with_label(labels[name_key(clip.name)]) for clip in clips], "", table)

    def origin(self, split: str, clips: Sequence[LabelledClip]) -> Origin:
        return origin_of(split, ((clip.drone, clip.direction) for clip in clips), self.place(split))
