"""The proof that a zip regenerates the score files, and what it needs from outside itself."""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from rotorear.challenge.results import Result
from rotorear.challenge.scorefiles import read_scores, score_file
from rotorear.challenge.sources import ROOT
from rotorear.config import Settings
from rotorear.errors import RotorearError, listing
from rotorear.storage.tables import name_key

TOLERANCE = 1e-4
FUSE_ADVICE = (
    "A submission must regenerate its scores. To average runs, use `rotorear fuse RESULT_DIR...` "
    "and then `rotorear submit --detector fused`."
)

# Runs a script with the checkout out of reach, so that a file missing from the zip shows. It logs
# each file that the script opens, and each host that it looks up.
_ISOLATED = """
import os, runpy, sys
_, checkout, log, *sys.argv = sys.argv
others = [path for path in sys.path if path and os.path.realpath(path) != checkout]
sys.path[:] = [os.getcwd(), *others]
log = open(log, "a", buffering=1, encoding="utf-8", errors="replace")
def note(event, arguments):
    if event == "socket.getaddrinfo":
        print("host", arguments[0], file=log)
    elif event == "open" and isinstance(arguments[0], str | os.PathLike):
        print("file", os.path.abspath(arguments[0]), file=log)
sys.addaudithook(note)
runpy.run_path(sys.argv[0], run_name="__main__")
"""
_SYSTEM = ("/dev", "/etc", "/proc", "/run", "/sys", "/usr", "/System", "C:/Windows")


def prove(path: Path, result: Result, settings: Settings) -> tuple[float, list[str]]:
    """Unpack the zip elsewhere and run its scripts.

    Return the largest relative difference of a score, and what they used that is not in the zip.
    """
    gaps, places = [], [sys.prefix, sys.base_prefix, *_SYSTEM]
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(path) as archive:
        archive.extractall(folder := Path(scratch).resolve())
        log = folder / "used.log"
        for name, split in result.splits.items():
            command = [sys.executable, "-c", _ISOLATED, str(ROOT), str(log), f"{name}.py"]
            command += [f"--{name}-dir={split.folder.absolute()}", f"--device={settings.device}"]
            command += [f"--gpu={settings.gpu}"]
            ran = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
            if ran.returncode:
                raise RotorearError(
                    f"The zip's own {name}.py failed:{listing(ran.stderr.splitlines()[-5:])}"
                )
            regenerated = read_scores(score_file(folder / "results", name))
            gaps.append(_largest_gap(result, name, regenerated))
            places.append(str(split.folder.absolute()))
        return max(gaps), _external_needs(
            log.read_text("utf-8").splitlines(), [*places, str(folder)]
        )


def _largest_gap(result: Result, split: str, again: Mapping[str, float]) -> float:
    submitted, path = result.splits[split].scores, score_file(result.folder, split)
    by_key = {name_key(clip): score for clip, score in again.items()}
    regenerated = np.array([by_key[name_key(clip)] for clip in submitted])
    # Some detectors' scores cross zero, where only their spread gives a scale.
    scale = np.maximum(abs(regenerated), regenerated.std() + 1e-12)
    gaps = abs(regenerated - list(submitted.values())) / scale
    if wrong := [clip for clip, gap in zip(submitted, gaps, strict=True) if gap > TOLERANCE]:
        cause = f"{path} is stale" if split in result.sources else f"No model made {path}"
        advice = "" if split in result.sources else f" {FUSE_ADVICE} Or else:"
        raise RotorearError(
            f"{cause}: this code and model give other scores.{advice} Run {split}.py "
            f"again.{listing(wrong)}"
        )
    return float(gaps.max())


def _external_needs(log: Iterable[str], expected_places: list[str]) -> list[str]:
    needs = set()
    for kind, _, name in (line.partition(" ") for line in set(log)):
        path = Path(name)
        if kind == "host":
            needs.add(f"a connection to {name}")
        elif model := re.search(r"models--([^/\\]+)", name):  # the Hugging Face cache's folders
            needs.add(f"{model[1].replace('--', '/')}, which it will download from Hugging Face")
        elif (
            not {"site-packages", "huggingface"} & set(path.parts)
            and not re.search("test_labels|^origin.json$", path.name)  # these lie beside the clips
            and not any(map(path.is_relative_to, expected_places))
            and path.is_file()
        ):
            needs.add(f"the file {path}")
    return sorted(needs)
