"""A CSV that findings are added to, flight after flight. Its owner may edit it in a spreadsheet."""

import codecs
import hashlib
import json
import os
import uuid
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from rotorear.audio import Source
from rotorear.audio.dating import recorded_at
from rotorear.errors import RotorearError
from rotorear.monitor.finding import Finding
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.output import printable
from rotorear.monitor.threshold import Calibration
from rotorear.storage.files import file_digest, locked, prepare_file, write_file
from rotorear.storage.tables import format_table, load_table

COLUMNS = (
    *("recorded", "file", "verdict", "score", "threshold", "rpm", "imbalance", "cause", "reason"),
    *("seconds", "flight_seconds", "model", "model_id", "scanned", "id"),
)
_NEEDED = ("recorded", "verdict", "score", "model_id", "id")


class Entry(NamedTuple):
    recorded: datetime
    verdict: str
    score: float | None
    imbalance: float | None


def model_id(calibration: Calibration) -> str:
    """The same for an enrolment and its export. The letters keep a spreadsheet from rounding it."""
    return f"m-{_digest(json.dumps(asdict(calibration), sort_keys=True))[:8]}"


def time_of(source: Source, finding: Finding) -> datetime:
    """When it was recorded. A stream is taken to have been live."""
    if isinstance(source, Path) and _is_readable(source):
        return recorded_at(source)[0]
    return (datetime.now() - timedelta(seconds=finding.seconds)).astimezone().replace(microsecond=0)


class Logbook:
    def __init__(self, path: Path, monitor: Monitor, model: Path) -> None:
        self.path, self._model, self._model_id = (
            path.resolve(),
            model.name,
            model_id(monitor.calibration),
        )
        self._read_at: tuple[int, int] | None = None
        self._columns, self._delimiter, self._decimal = list(COLUMNS), ",", "."
        self._rows: dict[str, dict[str, str]] = {}
        prepare_file(self.path)
        self._refresh()
        if self.path.exists():
            self.path.open("ab").close()  # Excel locks what it has open

    def add(self, source: Source, finding: Finding) -> None:
        """Unless this model's finding on this recording is there already. It is on disk after."""
        key = f"r-{_digest(self._model_id + _identity(source))[:16]}"
        values = {name: getattr(finding, name) for name in COLUMNS if hasattr(finding, name)} | {
            "recorded": time_of(source, finding).isoformat(),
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
                self._append([values.get(column) for column in self._columns])
                self._rows[key] = {k: "" if v is None else str(v) for k, v in values.items()}
                self._read_at = self._state()

    def entries(self) -> tuple[list[Entry], int]:
        """This model's findings by time, and how many others there are."""
        self._refresh()
        entries = []
        for row in (row for row in self._rows.values() if row["model_id"] == self._model_id):
            try:
                score, imbalance = (
                    row.get(key, "").replace(",", ".") for key in ("score", "imbalance")
                )
                figures = [float(text) if text else None for text in (score, imbalance)]
                when = datetime.fromisoformat(row["recorded"]).astimezone()
            except ValueError:
                continue
            entries.append(Entry(when, row["verdict"], *figures))
        return sorted(entries, key=lambda entry: entry.recorded), len(self._rows) - len(entries)

    def _state(self) -> tuple[int, int] | None:
        stat = self.path.stat() if self.path.exists() else None
        return (stat.st_size, stat.st_mtime_ns) if stat and stat.st_size else None

    def _refresh(self) -> None:
        """Read it again if someone else has written to it."""
        if (state := self._state()) == self._read_at:
            return
        self._columns, self._delimiter, self._rows = list(COLUMNS), ",", {}
        if state:
            try:
                table = load_table(self.path, _NEEDED)
                self._rows = {row["id"] or str(line): row for line, row in table.rows}
            except RotorearError as error:
                raise RotorearError(
                    f"{error} It is left as it is: --log adds only to a log."
                ) from error
            self._columns, self._delimiter = table.columns, table.delimiter
        self._decimal = "," if any("," in row["score"] for row in self._rows.values()) else "."
        self._read_at = state

    def _append(self, cells: list[object]) -> None:
        line = format_table([cells], self._delimiter, self._decimal).encode()
        if self._state() is None:
            write_file(self.path, format_table([COLUMNS]))
        with self.path.open("rb+", buffering=0) as file:
            marked, end = file.read(3) == codecs.BOM_UTF8, file.seek(-1, os.SEEK_END) + 1
            line = b"\n" * (file.read(1) not in b"\r\n") + line
            if line.isascii() or marked:
                try:
                    if file.write(line) < len(line):
                        raise RotorearError(f"Cannot write {self.path}: the disk is full.")
                    return os.fsync(file.fileno())
                except BaseException:
                    file.truncate(end)
                    raise
        # Spreadsheets need a byte-order mark to read names beyond ASCII.
        write_file(self.path, codecs.BOM_UTF8 + self.path.read_bytes() + line)


def _identity(source: Source) -> str:
    """A file is known by its name and content, wherever it is moved. No two streams are one."""
    if not isinstance(source, Path):
        return uuid.uuid4().hex
    return source.name + file_digest(source) if _is_readable(source) else os.path.abspath(source)


def _is_readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
