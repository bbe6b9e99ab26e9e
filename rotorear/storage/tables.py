"""CSV files, as programs write them and as spreadsheets save them again."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from rotorear.errors import RotorearError
from rotorear.storage.files import replace_keeping_earlier, write_file

MAX_BYTES = 2**26
MAX_ROWS = 500_000
_MAX_LINE = 2**18
_TITLE_LINES = 20  # may stand above the header
_CLOSED_QUOTES = re.compile(r'(?:[^"]++|"[^"]*+"(?= *[",;\t\r\n]))*+')


class Table(NamedTuple):
    rows: Iterator[tuple[int, dict[str, str]]]  # line numbers, and cells by `column_key`
    columns: list[str]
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
    chunks = itertools.islice(iter(lambda: file.read(_MAX_LINE), b""), MAX_BYTES // _MAX_LINE + 1)
    if len(content := b"".join(chunks)) > MAX_BYTES:
        raise RotorearError(f"{name} is larger than the limit of {MAX_BYTES >> 20} MB.")
    if any(itertools.islice(re.finditer(rb"\w[^\r\n]*", content), MAX_ROWS + 1, None)):
        raise RotorearError(f"{name} has more than the limit of {MAX_ROWS:,} rows.")
    for delimiter in ",;\t":
        lines = _lines(content, delimiter, name)
        for _, cells in itertools.islice(lines, _TITLE_LINES):
            header = list(map(column_key, cells))
            if set(required) <= set(header):
                return Table(_rows(header, lines, name), header, delimiter)
    raise RotorearError(f"{name} needs a header row with the columns {', '.join(required)}.")


def _lines(content: bytes, delimiter: str, name: object) -> Iterator[tuple[int, list[str]]]:
    """One at a time: as Python objects, all cells together take thirty times the file's size."""
    row: list[str] = []  # the lines of the present row

    def checked(line: str) -> str:
        if len(line) > _MAX_LINE:
            raise csv.Error(f"longer than the limit of {_MAX_LINE:,} characters")
        row.append(line)
        return line

    text = io.TextIOWrapper(io.BytesIO(content + b"\n\n"), "utf-8-sig", newline="")
    reader = csv.reader(map(checked, text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if len(row) > 1 and not _CLOSED_QUOTES.fullmatch("".join(row)):  # it swallowed rows
                first = reader.line_num - len(row) + 1
                raise RotorearError(f'{name}, line {first}: a quote (") is not closed.')
            row.clear()
            yield reader.line_num, [cell.strip() for cell in cells]
    except UnicodeDecodeError as error:
        raise RotorearError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise RotorearError(f"{name}, near line {reader.line_num}: {error}.") from error


def _rows(
    header: list[str], lines: Iterable[tuple[int, list[str]]], name: object
) -> Iterator[tuple[int, dict[str, str]]]:
    if twice := [column for column, count in Counter(header).items() if column and count > 1]:
        raise RotorearError(f"{name} has the column {twice[0]} twice.")
    width = max(position for position, column in enumerate(header) if column) + 1
    for number, cells in lines:
        if any(cells[width:]):
            raise RotorearError(
                f"{name}, line {number}: more cells than the header has. Is a comma also used "
                "inside a number or a name?"
            )
        if any(cells):
            yield number, dict(zip(header[:width], cells + [""] * width, strict=False))


def format_table(rows: Iterable[Sequence[object]], delimiter: str = ",", decimal: str = ".") -> str:
    """CSV text with LF line ends. Text that a spreadsheet would run as a formula stays text."""

    def as_cell(value: object) -> object:
        if isinstance(value, float):
            return str(value).replace(".", decimal)
        formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if formula else value

    writer = csv.writer(buffer := io.StringIO(), delimiter=delimiter, lineterminator="\n")
    writer.writerows(map(as_cell, row) for row in rows)
    return buffer.getvalue()


def write_sheet(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write a table for people. An earlier one that they may have added to is kept beside it."""
    text = format_table(rows)
    # Spreadsheets need a byte-order mark to read names beyond ASCII.
    content = text.encode("ascii" if text.isascii() else "utf-8-sig", "replace")
    earlier = path.read_bytes().decode("utf-8-sig", "replace") if path.exists() else ""
    same_header = earlier.partition("\n")[0] == text.partition("\n")[0]  # Excel's ends in CRLF
    if same_header and len(set(map(len, csv.reader(earlier.splitlines())))) == 1:
        write_file(path, content)
    else:
        replace_keeping_earlier(path, content)
