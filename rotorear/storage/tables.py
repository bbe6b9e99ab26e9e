"""CSV files, as programs write them and as spreadsheets save them again."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rotorear.errors import RotorearError
from rotorear.storage.files import write_file

MAX_BYTES = 2**26


@dataclass(frozen=True)
class Table:
    rows: dict[int, dict[str, str]]  # by line number; cells by lower-case column name
    delimiter: str


def name_key(name: str) -> str:
    """What two spellings of one name have in common, across file systems."""
    return unicodedata.normalize("NFC", name).casefold()


def column_key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.lower())


def load_table(path: Path, required: Sequence[str]) -> Table:
    if not path.is_file():
        raise RotorearError(f"There is no file {path}.")
    with path.open("rb") as file:
        return read_table(file, path, required)


def read_table(file: IO[bytes], name: object, required: Sequence[str]) -> Table:
    """Parse a CSV whose header has the required columns, whatever its separator and spelling."""
    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise RotorearError(f"{name} is larger than the limit of {MAX_BYTES >> 20} MB.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise RotorearError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    for delimiter in ",;\t":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise RotorearError(f"{name}, line {reader.line_num}: {error}.") from error
        for position, (_, cells) in enumerate(lines[:20]):  # a title may stand above the header
            header = list(map(column_key, cells))
            if set(required) <= set(header):
                return Table(_rows(header, lines[position + 1 :], name), delimiter)
    raise RotorearError(f"{name} needs a header row with the columns {', '.join(required)}.")


def _rows(
    header: list[str], lines: list[tuple[int, list[str]]], name: object
) -> dict[int, dict[str, str]]:
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise RotorearError(f"{name} has the column {twice[0]} twice.")
    width = max(position for position, column in enumerate(header) if column) + 1
    rows = {}
    for number, cells in lines:
        if any(cells[width:]):
            raise RotorearError(
                f"{name}, line {number}: more cells than the header has. Is a comma also used "
                "inside a number or a name?"
            )
        if any(cells):
            rows[number] = dict(zip(header[:width], cells + [""] * width, strict=False))
    return rows


def format_table(rows: Iterable[Sequence[object]]) -> str:
    """CSV text with LF line ends. Text that a spreadsheet would run as a formula stays text."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return buffer.getvalue()


def write_sheet(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write a table for people. Spreadsheets need a byte-order mark to read names beyond ASCII."""
    text = format_table(rows)
    write_file(path, text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))


def _as_text(cell: object) -> object:
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
