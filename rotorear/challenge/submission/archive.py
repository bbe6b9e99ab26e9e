"""The zip with the code, settings and model, and the proof that it regenerates the scores."""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from rotorear.challenge.results import Result
from rotorear.challenge.scorefiles import read_scores, score_file
from rotorear.challenge.submission.contents import ROOT, Contents
from rotorear.config import DEFAULTS_FILE, KEY_TYPES, Settings
from rotorear.detectors.base import Detector
from rotorear.detectors.config import DetectorConfig
from rotorear.errors import RotorearError, listing
from rotorear.storage.tables import name_key

TOLERANCE = 1e-4

# Runs a script with the checkout out of reach, so that a file missing from the zip shows.
_ISOLATED = """
import pathlib, runpy, sys
_, checkout, *sys.argv = sys.argv
others = [path for path in sys.path if path and str(pathlib.Path(path).resolve()) != checkout]
sys.path[:] = [str(pathlib.Path.cwd()), *others]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
_README = """\
# Regenerating the scores

With Python {python}, in this folder:

    pip install -r requirements.txt
    python eval.py --eval-dir PATH/TO/eval
    python test.py --test-dir PATH/TO/test

They load `{model}` and write `results/eval_score.csv` and `results/test_score.csv`.
`python train.py --train-dir PATH/TO/train` trains again, with the settings in `config.yaml`.
"""


def write_archive(path: Path, model_file: Path, detector: Detector) -> list[str]:
    """Pack what the run needs, in a checkout's layout. Return the names in the zip."""
    contents, model = Contents(detector), f"model/{model_file.name}"
    python = ".".join(map(str, sys.version_info[:2]))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, file in sorted(contents.files.items()):
            archive.write(file, name)
        archive.write(model_file, model, zipfile.ZIP_STORED)
        config = replace(detector.settings, detector=contents.detector)
        archive.writestr("config.yaml", _config(config, model_file))
        archive.writestr("requirements.txt", contents.requirements())
        archive.writestr("README.md", _README.format(python=python, model=model))
        return archive.namelist()


def prove(path: Path, result: Result, settings: Settings) -> float:
    """Unpack the zip elsewhere and run its own scripts. Return the largest relative difference."""
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
        for name, split in result.splits.items():
            flags = [
                f"--{name}-dir={split.folder.absolute()}",
                f"--device={settings.device}",
                f"--gpu={settings.gpu}",
            ]
            command = [sys.executable, "-c", _ISOLATED, str(ROOT), f"{name}.py", *flags]
            ran = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace"
            )
            if ran.returncode:
                raise RotorearError(
                    f"The zip's own {name}.py failed:{listing(ran.stderr.splitlines()[-5:])}"
                )
            again = {
                name_key(k): v
                for k, v in read_scores(score_file(Path(folder, "results"), name)).items()
            }
            submitted = np.array(list(split.scores.values()))
            regenerated = np.array([again[name_key(clip)] for clip in split.scores])
            # Some detectors' scores cross zero, where only their spread gives a scale.
            gaps = abs(regenerated - submitted) / np.maximum(
                abs(regenerated), regenerated.std() + 1e-12
            )
            if wrong := [
                clip for clip, gap in zip(split.scores, gaps, strict=True) if gap > TOLERANCE
            ]:
                raise RotorearError(
                    f"{score_file(result.folder, name)} is stale: this code and model give other "
                    f"scores. Run {name}.py again.{listing(wrong)}"
                )
            worst = max(worst, float(gaps.max()))
    return worst


def _config(config: DetectorConfig, model_file: Path) -> str:
    """The defaults, set to this run's values and cleared of this computer's paths."""
    own = asdict(config)
    values: dict[str, object] = {key: own.pop(key) for key in own.keys() & KEY_TYPES.keys()}
    texts = {key: " ".join(map(str, v)) if isinstance(v, tuple) else v for key, v in own.items()}
    values["params"] = json.dumps(texts)
    values |= {f"{split}_dir": f"./data/{split}" for split in ("train", "eval", "test")}
    values |= {"result_dir": "./results", "model_dir": "./model", "test_labels": ""}
    values |= {"layout": "icsv31", "data_dir": "./data", "manifest": "", "tensorboard": ""}
    values |= {"model_path": f'"{model_file.name}"', "device": "auto", "gpu": 0}
    return re.sub(
        r"^(\w+):.*?( +#.*)?$",
        lambda line: (
            f"{line[1]}: {values[line[1]]}{line[2] or ''}" if line[1] in values else line[0]
        ),
        DEFAULTS_FILE.read_text("utf-8-sig"),
        flags=re.MULTILINE,
    )
