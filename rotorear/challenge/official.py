"""Facts about the official data, and how to tell it from other data."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rotorear.storage.files import read_json, write_json

DRONES = ("A", "B", "C")
DIRECTIONS = ("Front", "Back", "Right", "Left", "Clockwise", "CounterClockwise")
FAULTS = {
    "train": (),
    "eval": ("MF1", "MF2", "MF3", "PC1", "PC2", "PC3"),
    "test": ("MF1", "MF2", "MF3", "MF4", "PC1", "PC2", "PC3", "PC4"),
}
NORMAL_CLIPS = {"train": 300, "eval": 30, "test": 40}  # for each drone and direction
CLIPS_PER_FAULT = 5
LABELS_FILE = "test_labels_sorted.csv"
_ORIGIN_FILE = "origin.json"


@dataclass(frozen=True)
class Entry:
    """A published result. The AUCs are those of drones A, B and C."""

    name: str
    score: float
    aucs: dict[str, tuple[float, float, float]]


LEADERBOARD = (
    Entry("TCLAB", 94.04, {"eval": (91.57, 92.68, 96.35), "test": (92.66, 93.01, 97.12)}),
    Entry(
        "Droneomaly Hunters", 92.80, {"eval": (90.44, 91.67, 95.97), "test": (92.28, 90.18, 96.09)}
    ),
    Entry("NUS", 79.43, {"eval": (73.36, 78.11, 84.13), "test": (74.18, 78.49, 86.76)}),
    Entry("baseline", 59.56, {"eval": (63.71, 54.05, 61.77), "test": (62.36, 56.04, 59.91)}),
)
BASELINE = LEADERBOARD[-1]

Origin = Literal["official", "unverified", "simulated", "other"]
ORIGIN_NOTES: dict[Origin, str] = {
    "official": "The data is the official ICSV31 set.",
    "unverified": (
        "The data has the official set's shape, but did not come through `rotorear download`. "
        "Published figures compare only if it is that set."
    ),
    "simulated": "The data is simulated: these are not challenge results.",
    "other": "The data is not the whole official set: these are not challenge results.",
}


def record_origin(root: Path, origins: dict[str, Origin]) -> None:
    """Note where the split folders under `root` came from. The note stays outside them, because
    the official code takes every file in a split folder for a clip."""
    write_json(root / _ORIGIN_FILE, read_json(root / _ORIGIN_FILE) | origins)


def origin_of(split: str, conditions: Iterable[tuple[str, str]], folder: Path) -> Origin:
    """Where the clips of a split came from, given each one's drone and direction."""
    folder = folder.resolve()
    recorded = read_json(folder.parent / _ORIGIN_FILE).get(folder.name)
    if recorded == "simulated":
        return "simulated"
    size = NORMAL_CLIPS[split] + CLIPS_PER_FAULT * len(FAULTS[split])
    if Counter(conditions) != {(d, way.lower()): size for d in DRONES for way in DIRECTIONS}:
        return "other"
    return "official" if recorded == "official" else "unverified"
