"""A CSV that findings are added to, flight after flight. Its owner may edit it in a spreadsheet."""

import codecs
import contextlib
import csv
import hashlib
import io
import json
import os
import re
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from rotorear.audio import Source
from rotorear.audio.dating import FILE_TIME, recorded_at
from rotorear.errors import RotorearError
from rotorear.monitor.finding import Finding
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.output import printable
from rotorear.monitor.threshold import Calibration
from rotorear.storage.files import file_digest, locked, write_file
from rotorear.storage.outputs import Kind
from rotorear.storage.tables import column_key, format_table, load_table

COLUMNS = (
    *("recorded", "file", "verdict", "score", "threshold", "rpm", "imbalance", "cause", "reason"),
    *("seconds", "flight_seconds", "model", "model_id", "scanned", "id", "dated_by"),
)
LOG = Kind("log", b"")  # any file passes here: Logbook reads it, and refuses what is no log
_NEEDED = ("recorded", "verdict", "score", "model_id", "id")


class Entry(NamedTuple):
    recorded: datetime
    guessed: bool  # that is only when the file was last written
    file: str
    verdict: str
    score: float | None
    imbalance: float | None


def model_id(calibration: Calibration) -> str:
    """The same for an enrolment and its export. The letters keep a spreadsheet from rounding it."""
    return f"m-{_digest(json.dumps(asdict(calibration), sort_keys=True))[:8]}"


def time_of(source: Source, finding: Finding) -> tuple[datetime, str]:
    """When it was recorded, and what says so. A stream is taken to have been live."""
    if isinstance(source, Path) and _is_readable(source):
        return recorded_at(source)
    return datetime.now().astimezone() - timedelta(seconds=finding.seconds), "clock"


class Logbook:
    def __init__(self, path: Path, monitor: Monitor, model: Path) -> None:
        self.path, self._model = path.resolve(), model.name
        self._model_id = model_id(monitor.calibration)
        self._read_at: tuple[int, int] | None = None
        self._columns, self._delimiter, self._decimal = list(COLUMNS), ",", "."
        self._rows: dict[str, dict[str, str]] = {}
        self._refresh()
        if self.path.exists():
            self.path.open("ab").close()  # Excel locks what it has open

    def add(self, source: Source, finding: Finding, ending: str = "") -> None:
        """Unless this model's finding on this recording is there already. It is on disk after."""
        key = f"r-{_digest(self._model_id + _identity(source))[:16]}"
        recorded, dated_by = time_of(source, finding)
        remarks = dict.fromkeys(filter(None, [finding.reason, finding.damage, ending]))
        values = {name: getattr(finding, name) for name in COLUMNS if hasattr(finding, name)} | {
            "recorded": recorded.isoformat(timespec="seconds"),
            "dated_by": dated_by,
            "reason": "; ".join(remarks),
            "file": printable(finding.file),
            "imbalance": finding.symptoms.get("imbalance"),
            "model": printable(self._model),
            "model_id": self._model_id,
            "scanned": datetime.now().astimezone().isoformat(timespec="seconds"),
            "id": key,
        }
        with locked(self.path):
            self._refresh()
            if key not in self._rows:
                self._append(values)
                self._rows[key] = {k: "" if v is None else str(v) for k, v in values.items()}
                self._read_at = self._file_stamp()

    def entries(self) -> tuple[list[Entry], int]:
        """This model's findings by time, and how many others there are."""
        self._refresh()
        entries = []
        for row in (row for row in self._rows.values() if row["model_id"] == self._model_id):
            with contextlib.suppress(ValueError):
                texts = (row.get(key, "").replace(",", ".") for key in ("score", "imbalance"))
                score, imbalance = (
                    float(text) if re.search(r"\d", text) else None for text in texts
                )
                when = datetime.fromisoformat(row["recorded"])
                when, guessed = when.astimezone(when.tzinfo), row.get("dated_by") == FILE_TIME
                file, verdict = row.get("file", ""), row["verdict"].lower()
                entries.append(Entry(when, guessed, file, verdict, score, imbalance))
        return sorted(entries, key=lambda entry: entry.recorded), len(self._rows) - len(entries)

    def _file_stamp(self) -> tuple[int, int] | None:
        stat = self.path.stat() if self.path.exists() else None
        return (stat.st_size, stat.st_mtime_ns) if stat and stat.st_size else None

    def _refresh(self) -> None:
        """Read it again if someone else has written to it."""
        if (stamp := self._file_stamp()) == self._read_at:
            return
        self._columns, self._delimiter, self._rows = list(COLUMNS), ",", {}
        if stamp:
            try:
                table = load_table(self.path, _NEEDED)
                self._rows = {row["id"] or str(line): row for line, row in table.rows}
            except RotorearError as error:
                refusal = f"{error} It is left as it is: --log adds only to a log."
                raise RotorearError(refusal) from error
            self._columns, self._delimiter = table.columns, table.delimiter
        self._decimal = "," if any("," in row["score"] for row in self._rows.values()) else "."
        self._read_at = stamp

    def _rewrite(self, added: list[str], *, bom: bool) -> None:
        """With these further columns. Every cell stays as it is."""
        text = self.path.read_bytes().decode("utf-8-sig")
        form: dict[str, Any] = {"delimiter": self._delimiter, "skipinitialspace": True}
        rows = list(csv.reader(io.StringIO(text, ""), **form))
        header = next(row for row in rows if "model_id" in (column_key(c.strip()) for c in row))
        self._columns, ending = self._columns + added, "\r\n" if "\r\n" in text else "\n"
        header += added
        padded = (row + [""] * (len(header) - len(row)) for row in rows)
        csv.writer(lines := io.StringIO(), lineterminator=ending, **form).writerows(padded)
        write_file(self.path, lines.getvalue().encode("utf-8-sig" if bom else "utf-8"))

    def _append(self, values: dict[str, Any]) -> None:
        if self._file_stamp() is None:
            write_file(self.path, format_table([COLUMNS]))
        with self.path.open("rb") as file:
            bom = file.read(3) == codecs.BOM_UTF8
        # An older log gains a column, and spreadsheets need a BOM to read names beyond ASCII.
        added = [] if "dated_by" in self._columns else ["dated_by"]
        if (needs_bom := not bom and not str(values).isascii()) or added:
            self._rewrite(added, bom=bom or needs_bom)
        line = format_table([[*map(values.get, self._columns)]], self._delimiter, self._decimal)
        with self.path.open("rb+", buffering=0) as file:
            end = file.seek(-1, os.SEEK_END) + 1
            content = (line if file.read(1) in b"\r\n" else "\n" + line).encode()
            try:
                if file.write(content) < len(content):
                    raise RotorearError(f"Cannot write {self.path}: the disk is full.")
                os.fsync(file.fileno())
            except BaseException:
                file.truncate(end)
                raise


def latest_run(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The judged flights before the verdict last changed, and those since."""
    judged = [entry for entry in entries if entry.verdict in ("healthy", "anomalous")]
    changes = [n + 1 for n, entry in enumerate(judged) if entry.verdict != judged[-1].verdict]
    return judged[: (since := max(changes, default=0))], judged[since:]


def date_text(entry: Entry, entries: Sequence[Entry]) -> str:
    """With the year if the log spans several."""
    when, one_year = entry.recorded, entries[0].recorded.year == entries[-1].recorded.year
    return f"{when.day} {when:%b}" if one_year else f"{when.day} {when:%b %Y}"


def history(entries: Sequence[Entry]) -> str:
    """Since when the drone has been as it is now."""
    earlier, run = latest_run(entries)
    if not run:
        return ""
    same_day = earlier and earlier[-1].recorded.date() == run[0].recorded.date()
    since, *last = (
        date_text(entry, entries) + (f" {entry.recorded:%H:%M}" if same_day else "")
        for entry in (run[0], *earlier[-1:])
    )
    flights = f"all {len(run)} flights since" if len(run) > 1 else "the latest flight,"
    parts = [f"{run[0].verdict} on {flights} {since}"]
    parts += [f"last {entry.verdict} {last[0]}" for entry in earlier[-1:]]
    if run[0].verdict == "anomalous" and (alarms := [e for e in earlier if e.verdict != "healthy"]):
        parts.append(f"{len(alarms)} anomalous before, the first {date_text(alarms[0], entries)}")
    if unjudged := sum(entry.recorded > run[-1].recorded for entry in entries):
        parts.append(f"{unjudged} unusable since")
    if any(entry.guessed for entry in earlier[-1:] + run):
        parts.append("some of these dates are only when a file was last written")
    return f"By the log, the drone is {'; '.join(parts)}."


def _identity(source: Source) -> str:
    """A file is known by its name and content, wherever it is moved. No two streams are one."""
    if not isinstance(source, Path):
        return uuid.uuid4().hex
    return source.name + file_digest(source) if _is_readable(source) else os.path.abspath(source)


def _is_readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
