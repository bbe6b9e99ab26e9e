"""The repository's files, and the flags that make training quick."""

import json
import lzma
from pathlib import Path

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored"

# A network of 16 mel bands trains in a blink and takes the same code paths.
TINY = ("--n-mels", 16, "--epochs", 2, "--batch-size", 8, "--device", "cpu")
QUICK = ("--trees", 200, "--epochs", 3, "--batch-size", 16, "--device", "cpu")  # for classify


def edit(path, old, new):
    source = path.read_text("utf-8")
    assert old in source
    path.write_text(source.replace(old, new, 1), "utf-8")


def unpacked(name, folder):
    """A file that an earlier release stored, such as "format1/spectral.pth", put in a folder."""
    path = folder / Path(name).name
    path.write_bytes(lzma.decompress((STORED / f"{name}.xz").read_bytes()))
    return path


def stored_scores(version):
    """What a release's files gave with that release, by the files' names."""
    return json.loads((STORED / version / "scores.json").read_text())
