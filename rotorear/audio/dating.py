"""When a recording was made, and how that is known."""

import contextlib
import re
from datetime import datetime, time, timedelta, timezone
from pathlib import Path

import av

from rotorear.audio.content import Content, View

FILE_TIME = "file time"  # when the file was last written: only a guess, since a copy resets it
# Year first only, since 01-02-2027 could be either day. Four bare digits under 0500 are a counter.
_STAMP = re.compile(
    r"""(?<!\d) (?P<year>20\d\d) [-_.]? (?P<month>\d\d) [-_.]? (?P<day>\d\d)
    (?: (?:T | (?:[-_\s]+(?:at\s)?)? (?!0[0-4]\d\d(?!\d)))
        (?P<hour>[01]\d|2[0-3]|\d(?=[.:h])) [-_.:h]? (?P<minute>[0-5]\d)
        (?: [-_.:m]? (?P<second>[0-5]\d) (?:s|\d{3}|[.,]\d+)? )?
        (?: [\s_]? (?P<half>[AP])M )?
        (?P<zone> Z | [\s_]?UTC(?![-+]) | (?:[\s_]?UTC)? (?P<sign>\+|(?(second)-|\+))
            (?P<hours>0\d|1[0-4]) [:_]? (?P<minutes>00|30|45) )?
        (?!\s?(?:rpm|hz)|[a-z]{2})
    )? (?!\d)""",
    re.VERBOSE | re.IGNORECASE,
)
_AUDIOMOTH = re.compile(r"Recorded at (\S+) (\d\d)/(\d\d)/(\d{4}) \(UTC([-+]?)(\d*):?(\d*)\)")
_CLOCK_WAS_SET = 2005  # a recorder whose clock was not set says 1904, 1970 or 2000


def recorded_at(path: Path) -> tuple[datetime, str]:
    """The time, and its source: "name", "tags" or `FILE_TIME`. A day alone is given as midnight."""
    named, tags = _find_stamp(path.stem), dict[str, str]()
    with contextlib.suppress(av.FFmpegError), path.open("rb") as file:
        content = Content(file, path)
        with View(content, 0, content.size).open() as container:
            tags = container.metadata
    created = tags.get("com.apple.quicktime.creationdate") or tags.get("creation_time", "")
    if len(created) <= len("00:00:00"):  # a broadcast WAV has the day apart
        created = f"{tags.get('date', '').replace(':', '-')}T{created}"
    if moth := _AUDIOMOTH.match(tags.get("comment", "")):  # its names leave the zone out
        clock, day, month, year, sign, hours, minutes = moth.groups()
        named, created = None, f"{year}{month}{day}T{clock}{sign or '+'}{hours:0>2}{minutes:0>2}"
    tagged = _find_stamp(created)
    if tagged and (not named or (named.time() == time() and named.date() == tagged.date())):
        return tagged, "tags"
    if named:
        return named, "name"
    return datetime.fromtimestamp(int(path.stat().st_mtime)).astimezone(), FILE_TIME


def _find_stamp(text: str) -> datetime | None:
    """The first plausible date, in the zone that it states, or else in this computer's."""
    for match in _STAMP.finditer(text):
        year, month, day, hour, minute, second, hours, minutes = (
            int(group or 0) for group in match.group(1, 2, 3, 4, 5, 6, "hours", "minutes")
        )
        if match["half"]:
            hour = hour % 12 + (12 if match["half"] in "Pp" else 0)
        offset = timedelta(hours=hours, minutes=minutes)
        zone = timezone(-offset if match["sign"] == "-" else offset) if match["zone"] else None
        with contextlib.suppress(ValueError):
            if _CLOCK_WAS_SET <= year <= datetime.now().year + 1:
                return datetime(year, month, day, hour, minute, second, 0, zone).astimezone(zone)
    return None
