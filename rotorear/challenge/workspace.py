"""A data set as it is listed and decoded, kept for as many runs as want it."""

import contextlib
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from rotorear.audio import Samples, Source
from rotorear.challenge.layouts import LAYOUTS, Layout, layout_for
from rotorear.challenge.record import files_digest
from rotorear.clips import Clips, ReadAhead, through
from rotorear.config import WINDOW_SECONDS, Settings
from rotorear.errors import RotorearError

if TYPE_CHECKING:  # a workspace starts reading before PyTorch is imported
    from rotorear.detectors.base import Detector


class Workspace:
    """Decodes each split once. It keeps the latest front end's rows and, if `keep_audio`, the
    audio from which another front end's are made."""

    def __init__(self, *, keep_audio: bool = False) -> None:
        self._keep_audio = keep_audio
        self._layouts: dict[Hashable, Layout] = {}
        self._audio: dict[Hashable, Clips] = {}
        self._rows: dict[Hashable, Clips] = {}
        self._files: dict[Hashable, str] = {}
        self._ahead: ReadAhead | None = None
        self._decoded: dict[Hashable, dict[Source, Samples]] = {}

    def read_ahead(self, settings: Settings, splits: Sequence[str]) -> None:
        """Start decoding, for the usual window. What is wrong with the data shows later."""
        layout, sources = self.layout(settings), list[Source]()
        with contextlib.suppress(RotorearError, OSError):
            for split in filter(layout.has, splits):
                self.files(settings, split)
                sources += [clip.source for clip in layout.clips(split)]
            if sources:
                window = WINDOW_SECONDS * settings.sr
                self._ahead = ReadAhead(sources, settings.sr, window, settings.n_workers)

    def layout(self, settings: Settings) -> Layout:
        kind = LAYOUTS[settings.layout]
        places = [getattr(settings, kind.place_key(split)) for split in ("train", "eval", "test")]
        return self._layouts.setdefault((kind, settings.test_labels, *places), layout_for(settings))

    def files(self, settings: Settings, split: str) -> str:
        """The `files_digest` of a split, as it was when the split was first listed."""
        if (key := (layout := self.layout(settings), split)) not in self._files:
            self._files[key] = files_digest(layout.clips(split))
        return self._files[key]

    def clips(self, settings: Settings, split: str, detector: "Detector") -> Clips:
        layout, own = self.layout(settings), detector.settings
        key = layout, split, settings.skip_bad, own.sr, own.window
        options: dict[str, Any] = {"threads": settings.n_workers, "skip_bad": settings.skip_bad}
        if self._ahead:
            self._decoded[self._ahead.form], self._ahead = self._ahead.finish(), None
        options["decoded"] = self._decoded.get((own.sr, own.window))
        # The energy meter counts features but not decoding, so under it the two do not overlap.
        if (self._keep_audio or settings.energy) and key not in self._audio:
            self._audio[key] = detector.read_clips(layout.clips(split), features=False, **options)
        if settings.energy:
            return self._audio[key]
        if key not in self._rows or self._rows[key].front_end_key != detector.front_end_key:
            self._rows[key] = (
                through(self._audio[key], detector.host_front_end())
                if key in self._audio
                else detector.read_clips(layout.clips(split), **options)
            )
        return self._rows[key]
