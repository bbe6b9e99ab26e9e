"""The interface of a data layout."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from rotorear.challenge.labels import Label
from rotorear.challenge.metric import Scored
from rotorear.challenge.official import Origin
from rotorear.clips import Clip
from rotorear.config import PLACE_KEYS, Settings
from rotorear.errors import RotorearError
from rotorear.storage.tables import name_key

SPLITS = ("train", "eval", "test")


@dataclass(frozen=True)
class LabelledClip(Clip):
    """`drone` is any group that gets its own AUC, and `direction` any condition within it."""

    faulty: bool | None = None  # None if it is not known
    fault: str = ""
    domain: str = ""
    split: str = ""

    def with_label(self, label: Label | None) -> LabelledClip:
        return replace(self, faulty=label.faulty, fault=label.fault) if label else self


class Truth(NamedTuple):
    """The ground truth of some clips."""

    clips: list[LabelledClip]
    missing: str = ""  # why they have no labels
    table: Path | None = None  # the file of labels, if they come from a separate one

    def scored(self, scores: Mapping[str, float]) -> list[Scored]:
        """The labelled clips, with the scores that are given for all the clips in their order."""
        return [
            Scored(name, clip.drone, clip.direction, score, clip.faulty, clip.fault, clip.domain)
            for clip, (name, score) in zip(self.clips, scores.items(), strict=True)
            if clip.faulty is not None
        ]


class Layout(ABC):
    place_setting: str  # the key of config.yaml that says where a {split} is
    group_name, condition_name = "group", "condition"  # its words for a drone and a direction

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.clips = functools.cache(self._list)
        for key in sorted(settings.chosen.intersection(PLACE_KEYS) - self.keys_in_use()):
            if getattr(settings, key) is not None:
                flag = f"--{key.replace('_', '-')}"
                raise RotorearError(
                    f"{flag} would be ignored: the layout {settings.layout} finds its clips by "
                    f"--{self.place_key('train').replace('_', '-')}. Leave out one of the two."
                )

    def keys_in_use(self) -> set[str]:
        """Which of the settings for paths the layout reads."""
        return {self.place_key(split) for split in SPLITS}

    @classmethod
    def place_key(cls, split: str) -> str:
        return cls.place_setting.format(split=split)

    @abstractmethod
    def _list(self, split: str) -> list[LabelledClip]:
        """A split's clips, each with a unique name. A split that has none is refused."""

    @abstractmethod
    def has(self, split: str) -> bool: ...

    def place(self, split: str) -> Path:
        return Path(getattr(self.settings, self.place_key(split)) or "")

    def truth(self, split: str, names: Sequence[str], source: Path) -> Truth:
        """The labels of these clips of a split. Errors blame `source`, where the names are from."""
        by_name = {name_key(clip.name): clip for clip in self.clips(split)}
        clips = [by_name[name_key(name)] for name in names]
        unlabelled = any(clip.faulty is None for clip in clips)
        return Truth(clips, f"the {split} clips have no labels" if unlabelled else "")

    def origin(self, split: str, clips: Sequence[LabelledClip]) -> Origin:
        return "other"

    def challenge_figures(self, test: Sequence[Scored]) -> dict[str, Any]:
        """The figures that are particular to the layout's own challenge."""
        return {}

    def challenge_files(
        self, test: Mapping[str, float], training_scores: Callable[[], Mapping[str, float]]
    ) -> dict[str, str]:
        """The files that the layout's own challenge asks for, by name."""
        return {}
