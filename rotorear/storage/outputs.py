"""An output that the user names replaces only an earlier output of its kind.

A slip such as `--csv *.wav` makes a recording the output, so the file's content is checked.
"""

import re
from pathlib import Path
from typing import NamedTuple

from rotorear.errors import RotorearError
from rotorear.storage.files import prepare_file

_ENDS = 8192  # bytes that are searched at each end of a file


class Kind(NamedTuple):
    name: str
    signature: bytes  # a pattern that such files have near their start or their end


PAGE = Kind("page", rb"\A<!doctype html>.*rotorear</title>")
PLOT = Kind("plot", rb"rotorear with Matplotlib")
MODEL = Kind("model", rb"\APK\x03\x04.{0,400}data\.pkl")
ONNX = Kind("exported model", rb"\A\x08.\x12.(pytorch|rotorear)")


def table_with(*columns: str, only: bool = False) -> Kind:
    """A CSV that starts with these columns, even if a spreadsheet has saved it since."""
    header = rb"(?i)\A\W*" + rb"\W+".join(name.encode() for name in columns)
    return Kind("table", header + rb'[",;\t ]*[\r\n]' if only else header)


def prepare_outputs(*outputs: tuple[Path | None, Kind]) -> None:
    """Prove, before any long work, that each can be written without destroying something else."""
    seen = set()
    for path, kind in outputs:
        if path is None:
            continue
        if path.resolve() in seen:
            raise RotorearError(f"{path} is named for two outputs.")
        seen.add(path.resolve())
        # A damaged model has lost its signature, and is kept beside the new one anyway.
        if path.is_file() and not (kind is MODEL and path.suffix in (".pth", ".pt")):
            with path.open("rb") as file:
                ends = file.read(_ENDS)
                file.seek(max(len(ends), path.stat().st_size - _ENDS))
                ends += file.read()
            if ends and not re.search(kind.signature, ends, re.DOTALL):
                raise RotorearError(
                    f"{path} exists, and is not an earlier {kind.name} of this command's, or has "
                    "been edited. It is left as it is: choose another name for the output."
                )
        prepare_file(path)
