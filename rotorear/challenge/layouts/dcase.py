"""DCASE Task 2, from 2020 on: its folders and names, its files, and its figures."""

import contextlib
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean, harmonic_mean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import find_audio
from rotorear.challenge.layouts.base import LabelledClip, Layout, Truth
from rotorear.challenge.metric import Scored, auc_of
from rotorear.errors import RotorearError, listing
from rotorear.storage.tables import format_table

_FOLDERS = {"train": "train", "test": "test", "source_test": "test", "target_test": "test"}
_SCHEME = re.compile(
    r"(?:(?P<first>normal|anomaly)_)?(?P<section>(?:id|section)_\d+)"  # 2020 has the label first
    r"(?:_(?P<domain>source|target)(?:_(?P<split>train|test))?)?"  # 2024 may leave out the split
    r"(?:_(?P<label>normal|anomaly))?_\d+(_.*)?"
)
_DOMAINS = ("source", "target")


class Dcase(Layout):
    """A machine type is a group, and a section (in 2020, an ID) a condition."""

    place_setting = "data_dir"
    group_name, condition_name = "machine", "section"

    def has(self, split: str) -> bool:
        return any(_FOLDERS.get(path.parent.name) == split for path in self._files)

    @cached_property
    def _files(self) -> list[Path]:
        return find_audio(self.settings.data_dir.absolute())

    def _list(self, split: str) -> list[LabelledClip]:
        clips: dict[str, LabelledClip] = {}
        wrong = []
        for path in (path for path in self._files if _FOLDERS.get(path.parent.name) == split):
            machine, match = path.parent.parent.name, _SCHEME.fullmatch(path.stem)
            label = match and (match["first"] or match["label"])
            name, faulty = f"{machine}_{path.stem}", label == "anomaly" if label else None
            if not match or match["split"] not in (None, split) or (split == "train" and faulty):
                wrong.append(f"{path} is not named as a DCASE {split} clip")
            elif name in clips:
                wrong.append(f"{path} has the name of {clips[name].source}")
            else:
                section, domain = match["section"], match["domain"] or ""
                clips[name] = LabelledClip(name, path, machine, section, faulty, domain=domain)
        if wrong or not clips:
            problem = listing(wrong) or f" It needs clips in folders such as fan/{split}."
            raise RotorearError(f"{self.place(split)} is not in DCASE's layout.{problem}")
        return list(clips.values())

    def truth(self, split: str, names: Sequence[str], source: Path) -> Truth:
        """Development machines have labels and evaluation machines have none, side by side."""
        truth = super().truth(split, names, source)
        labelled = {clip.condition for clip in truth.clips if clip.faulty is not None}
        unlabelled = {clip.condition for clip in truth.clips if clip.faulty is None}
        return Truth(truth.clips) if labelled and labelled.isdisjoint(unlabelled) else truth

    def challenge_files(
        self, test: Mapping[str, float], training_scores: Callable[[], Mapping[str, float]]
    ) -> dict[str, str]:
        scores, healthy = training_scores(), defaultdict(list)
        for clip in (clip for clip in self.clips("train") if clip.name in scores):
            for key in (clip.drone, (clip.drone, clip.direction)):
                healthy[key].append(scores[clip.name])
        limits = {key: decision_threshold(np.array(values)) for key, values in healthy.items()}
        tables = defaultdict(list)
        for clip in (clip for clip in self.clips("test") if clip.name in test):
            path, score = Path(str(clip.source)), test[clip.name]
            if (limit := limits.get((clip.drone, clip.direction), limits.get(clip.drone))) is None:
                raise RotorearError(f"{clip.drone} has no training clips to set a threshold on.")
            folder = "" if clip.direction.startswith("id") else f"_{path.parent.name}"
            stem = f"{clip.drone}_{clip.direction}{folder}.csv"
            tables[f"anomaly_score_{stem}"].append((path.name, score))
            tables[f"decision_result_{stem}"].append((path.name, int(score > limit)))
        return {name: format_table(rows) for name, rows in tables.items()}

    def challenge_figures(self, test: Sequence[Scored]) -> dict[str, Any]:
        # In 2021 each domain has its own folder, and is judged separately.
        by_domain = any(path.parent.name == "source_test" for path in self._files)
        sections: dict[str, list[Scored]] = defaultdict(list)
        for clip in test:
            domain = f" {clip.domain}" if by_domain else ""
            sections[f"{clip.drone} {clip.direction}{domain}"].append(clip)
        rows = {name: _section_figures(clips, by_domain) for name, clips in sections.items()}
        figures = [figure for row in rows.values() for figure in row.values()]
        known = [figure for figure in figures if figure is not None]
        # 2020 ranked its teams by machine, and reported arithmetic means.
        mean = "harmonic" if any(clip.domain for clip in test) else "arithmetic"
        average = harmonic_mean if mean == "harmonic" else fmean
        score = average(known) if known == figures else None
        return {"dcase": {"score": score, "mean": mean, "sections": rows}}


def decision_threshold(healthy: NDArray[np.float64]) -> float:
    """As in the organisers' baseline, the 0.9 quantile of a gamma distribution that is fitted, with
    its origin, to the training scores. Where that misfits, the scores' own 0.9 quantile."""
    from scipy import stats  # slow to import

    with warnings.catch_warnings(action="ignore"), contextlib.suppress(stats.FitError):
        fitted = stats.gamma.ppf(0.9, *stats.gamma.fit(healthy))
        if 0.02 <= np.mean(healthy > fitted) <= 0.25:  # a good fit leaves about 0.1 above it
            return float(fitted)
    return float(np.quantile(healthy, 0.9))


def _section_figures(clips: Sequence[Scored], by_domain: bool) -> dict[str, float | None]:
    """From 2022, a domain's normal clips are held against the anomalies of both."""
    parts = {"AUC": clips}
    if clips[0].domain and not by_domain:
        parts = {f"AUC ({d})": [c for c in clips if c.faulty or c.domain == d] for d in _DOMAINS}
    return {name: auc_of(parts[name]) for name in parts} | {"pAUC": auc_of(clips, partial=True)}
