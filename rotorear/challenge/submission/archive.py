"""The zip with the code, settings and model."""

import importlib.metadata
import json
import re
import sys
import zipfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from rotorear.challenge.sources import sources_of_scripts
from rotorear.config import DEFAULTS_FILE, KEY_TYPES
from rotorear.detectors import stored_name
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError

_README = """\
# Regenerating the scores

With Python {python}, in this folder:

    pip install -r requirements.txt
    python eval.py --eval-dir PATH/TO/eval
    python test.py --test-dir PATH/TO/test

They load `{model}` and write `results/eval_score.csv` and `results/test_score.csv`.
"""
_RETRAINING = "`python train.py --train-dir PATH/TO/train` trains again, as `config.yaml` says.\n"
# The zip's settings for everything that is particular to one computer.
_PORTABLE = {
    "layout": "icsv31",
    "data_dir": "./data",
    **{f"{split}_dir": f'"{{data_dir}}/{split}"' for split in ("train", "eval", "test")},
    **dict.fromkeys(("manifest", "test_labels", "tensorboard"), ""),
    "result_dir": "./results",
    "model_dir": "./model",
    "device": "auto",
    "gpu": 0,
}


def write_archive(path: Path, model_file: Path, detector: Detector) -> list[str]:
    """Pack what the run needs, in a checkout's layout. Return the names in the zip."""
    sources, model, names = sources_of_scripts(), f"model/{model_file.name}", []
    for kind in detector.classes():
        if not (file := sources.add_class(kind)):
            raise RotorearError(f"{kind.__name__} must be in a file, to be packed.")
        name = stored_name(kind)
        names.append(f"{file}:{kind.__name__}" if ":" in name else name)
    is_fused = names[0] == "fused"
    members = ",".join(dict.fromkeys(name for name in names if is_fused and ":" in name))
    values = {"detector": names[0], "members": members, "model_path": f'"{model_file.name}"'}
    readme = _README.format(python=".".join(map(str, sys.version_info[:2])), model=model)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, source in sorted(sources.files.items()):
            archive.write(source, name)
        archive.write(model_file, model, zipfile.ZIP_STORED)
        archive.writestr("config.yaml", _config(asdict(detector.settings) | _PORTABLE | values))
        archive.writestr("requirements.txt", _requirements(sources.libraries))
        archive.writestr("README.md", readme if is_fused else readme + _RETRAINING)
        return archive.namelist()


def _requirements(modules: Iterable[str]) -> str:
    """The installed version of every library that the packed code imports."""
    providers = importlib.metadata.packages_distributions()
    names = {name for module in modules for name in providers.get(module, [])}
    # A local build tag such as +cu128 names a file that PyPI does not have.
    return "".join(
        f"{name}=={importlib.metadata.version(name).partition('+')[0]}\n"
        for name in sorted(names, key=str.lower)
    )


def _config(values: dict[str, object]) -> str:
    """config.yaml, with these values for its settings and for the detector's parameters."""
    params = {
        key: " ".join(map(str, value)) if isinstance(value, tuple) else value
        for key, value in values.items()
        if key not in KEY_TYPES
    }
    values = values | {"params": json.dumps(params)}

    def fill(entry: re.Match[str]) -> str:
        key, comment = entry[1], entry[2] or ""
        return f"{key}: {values[key]}{comment}" if key in values else entry[0]

    entry = r"^(\w+):.*?( +#.*)?$(?:\n[ \t]+\S.*)*"  # with any indented lines under it
    return re.sub(entry, fill, DEFAULTS_FILE.read_text("utf-8-sig"), flags=re.MULTILINE)
