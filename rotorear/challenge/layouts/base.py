"""What every layout answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rotorear.challenge.metric import Scored
from rotorear.challenge.official import Origin
from rotorear.clips import Clip
from rotorear.config import PLACE_KEYS, Settings
from rotorear.errors import RotorearError
from rotorear.storage.tables import name_key

SPLITS = ("train", "eval", "test")


@dataclass(frozen=True)
class LabelledClip(Clip):
    """`drone` is any group whose AUC is taken apart, and `direction` any condition within it."""

    faulty: bool | None = None  # None if it is not known
    fault: str = ""
    domain: str = ""
    split: str = ""


class Truth(NamedTuple):
    clips: list[LabelledClip]
    missing: str = ""  # why they have no labels
    table: Path | None = None  # that the labels are from, if not from the clips' own listing

    def scored(self, scores: Mapping[str, float]) -> list[Scored]:
        """The labelled clips, with the scores that are given for all the clips in their order."""
        return [
            Scored(name, clip.drone, clip.direction, score, clip.faulty, clip.fault, clip.domain)
            for clip, (name, score) in zip(self.clips, scores.items(), strict=True)
            if clip.faulty is not None
        ]


class Layout(ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._listed: dict[str, list[LabelledClip]] = {}
        for key in sorted(settings.chosen.intersection(PLACE_KEYS) - self.keys_in_use()):
            if getattr(settings, key) is not None:
                flag = f"--{key.replace('_', '-')}"
                raise RotorearError(
                    f"{flag} would be ignored: the layout {settings.layout} finds its clips by "
                    f"--{self.place_key('train').replace('_', '-')}. Leave out one of the two."
                )

    def keys_in_use(self) -> set[str]:
        """Those settings for places that the layout reads."""
        return {self.place_key(split) for split in SPLITS}

    @staticmethod
    @abstractmethod
    def place_key(split: str) -> str:
        """The setting that says where a split is."""

    @abstractmethod
    def _list(self, split: str) -> list[LabelledClip]: ...

    @abstractmethod
    def has(self, split: str) -> bool: ...

    def place(self, split: str) -> Path:
        return Path(getattr(self.settings, self.place_key(split)) or "")

    def clips(self, split: str) -> list[LabelledClip]:
        """A split's clips, each with a name of its own. A split that has none is refused."""
        if split not in self._listed:
            self._listed[split] = self._list(split)
        return self._listed[split]

    def truth(self, split: str, names: Sequence[str], source: Path) -> Truth:
        """What is known of some of a split's clips, which `source` names."""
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
