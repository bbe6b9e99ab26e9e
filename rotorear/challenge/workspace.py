"""A data set as it is listed and decoded, kept for as many runs as want it."""

import functools
from collections.abc import Hashable
from dataclasses import asdict, replace
from typing import Any

from rotorear.challenge.layouts import LAYOUTS, Layout, layout_for
from rotorear.challenge.layouts.base import SPLITS
from rotorear.challenge.record import files_digest
from rotorear.challenge.sources import code_digest, scoring_digest
from rotorear.clips import Clips, apply_front_end
from rotorear.config import Settings
from rotorear.detectors.base import Detector, construct


class Workspace:
    """Decodes each split once. It keeps the latest front end's rows and, if `keep_audio`, the
    audio from which another front end's are made."""

    def __init__(self, *, keep_audio: bool = False) -> None:
        self._keep_audio = keep_audio
        self._layouts: dict[Hashable, Layout] = {}
        self._files: dict[Hashable, str] = {}
        self._audio: dict[Hashable, Clips] = {}
        self._rows: dict[Hashable, Clips] = {}
        self._features: dict[Hashable, Hashable] = {}  # `_features_of` each `front_end_key`
        # Taken once, so that an edit made during a sweep is not mistaken for the code that runs.
        self.code_digest, self.scoring_digest = functools.cache(code_digest), scoring_digest()

    def layout(self, settings: Settings) -> Layout:
        kind = LAYOUTS[settings.layout]
        places = [getattr(settings, kind.place_key(split)) for split in SPLITS]
        return self._layouts.setdefault((kind, settings.test_labels, *places), layout_for(settings))

    def files(self, settings: Settings, split: str) -> str:
        """The `files_digest` of a split, as it was when the split was first listed."""
        if (key := (layout := self.layout(settings), split)) not in self._files:
            self._files[key] = files_digest(layout.clips(split))
        return self._files[key]

    def clips(self, settings: Settings, split: str, detector: Detector) -> Clips:
        layout, front_end_key = self.layout(settings), detector.front_end_key
        key = layout, split, settings.skip_bad, detector.settings.sr, detector.settings.window
        options: dict[str, Any] = {"threads": settings.n_workers, "skip_bad": settings.skip_bad}
        self.files(settings, split)
        # The energy meter counts features but not decoding, so under it the two do not overlap.
        if (self._keep_audio or settings.energy) and key not in self._audio:
            self._audio[key] = detector.read_clips(layout.clips(split), features=False, **options)
        if settings.energy:
            return self._audio[key]
        if front_end_key not in self._features:
            self._features[front_end_key] = _features_of(detector) if self._keep_audio else object()
        rows = self._rows.get(key)
        if rows and self._features[rows.front_end_key] == self._features[front_end_key]:
            rows = replace(rows, front_end_key=front_end_key)
        elif key in self._audio:
            rows = apply_front_end(self._audio[key], detector.host_front_end())
        else:
            rows = detector.read_clips(layout.clips(split), **options)
        self._rows[key] = rows
        return rows


def _features_of(detector: Detector) -> Hashable:
    """Like `front_end_key`, but without the settings that only learning or scoring reads.

    A twin of the detector is built and run on a fixed sound, with settings that note each read.
    """
    values, read = asdict(detector.settings), set[str]()

    class Watched(type(detector.settings)):  # type: ignore[misc]
        def __getattribute__(self, name: str) -> Any:
            read.update(values if name == "__dict__" else [name])
            return super().__getattribute__(name)

    watched = Watched(**values)
    read.clear()
    output = construct(type(detector), watched, detector.device).probe_features()
    relevant = {name: value for name, value in values.items() if name in read - {"seed"}}
    return type(detector), repr(relevant), output
