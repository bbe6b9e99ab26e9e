"""When a recording was made."""

import contextlib
import re
from datetime import datetime
from pathlib import Path

import av

from rotorear.audio.content import FileContent, View
from rotorear.audio.track import NoTrackError, open_track

# Year first only, since 01-02-2027 could be either day.
_STAMP = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
    r"(?:[-_T ]?(\d\d)[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d))?)?(?!\d)"
)
_CLOCK_WAS_SET = 2005  # a recorder whose clock was not says 1904, 1970 or 2000


def recorded_at(path: Path) -> datetime:
    """By the file's name, else its tags, else when it was last written, which a copy resets."""
    if (found := _from_name(path) or _from_tags(path)) is None:
        found = datetime.fromtimestamp(path.stat().st_mtime)
    return found.astimezone().replace(microsecond=0)


def _from_name(path: Path) -> datetime | None:
    for stamp in _STAMP.findall(path.stem):
        with contextlib.suppress(ValueError):
            return _if_plausible(datetime(*(int(part or 0) for part in stamp)))  # type: ignore[arg-type]
    return None


def _from_tags(path: Path) -> datetime | None:
    with contextlib.suppress(av.FFmpegError, NoTrackError, ValueError), path.open("rb") as file:
        with open_track(View(content := FileContent(file), 0, content.size), None) as track:
            when = track.tags.get("creation_time", "")
            if len(when) <= len("00:00:00"):  # a broadcast WAV has the day apart
                when = f"{track.tags.get('date', '')} {when}"
        return _if_plausible(datetime.fromisoformat(when))
    return None


def _if_plausible(when: datetime) -> datetime | None:
    return when if _CLOCK_WAS_SET <= when.year <= datetime.now().year + 1 else None
