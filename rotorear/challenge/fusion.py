"""`rotorear fuse`: finished runs as one detector, which is saved and scored like any other."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rotorear.challenge.job import Job
from rotorear.challenge.metric import WEIGHTS
from rotorear.challenge.pipeline import run_scripts, splits_at_hand
from rotorear.challenge.results import Result, layout_as_recorded, read_result
from rotorear.config import Settings
from rotorear.detectors import detector_class
from rotorear.detectors.fused import restore_member
from rotorear.errors import RotorearError
from rotorear.runtime.device import choose_device
from rotorear.storage.files import digest, file_digest
from rotorear.storage.modelfile import read_model


def fuse(folders: Sequence[Path], weights: Sequence[float], settings: Settings) -> None:
    weights = weights or [1.0] * len(folders)
    if len(weights) != len(folders) or not all(0 < weight < math.inf for weight in weights):
        raise RotorearError(
            f"--weights needs a number above 0 for each of the {len(folders)} runs."
        )
    settings = _with_data_of(read_result(folders[0], settings), settings)
    try:
        results = [read_result(folder, settings) for folder in folders]
    except RotorearError as error:
        raise RotorearError(f"Only finished runs on the same data can be fused. {error}") from error
    files, device = list(map(_model_file, results)), choose_device(settings)
    classes = [detector_class(member) for member in settings.members]
    members = [restore_member(read_model(file), file, classes, device) for file in files]
    first = members[0].settings
    params = {"weights": weights, "window_seconds": first.window_seconds}
    job = Job(replace(settings, sr=first.sr, params=params, default_params={}))
    fused = job.new_detector()
    fused.members.extend(members)  # type: ignore[union-attr, operator]
    # The members stand for its code, or `report` would group different fusions as seeds.
    fused.provenance["code_sha256"] = digest(list(map(file_digest, files)))
    splits = splits_at_hand(job, list(WEIGHTS))
    job.check(["train", *splits])
    job.prints_after = splits[-1]
    run_scripts(job, train=True, splits=splits)


def _with_data_of(result: Result, settings: Settings) -> Settings:
    """Settings that name the places of this run's clips, unless the user has named others."""
    chosen, settings = settings.chosen, replace(settings, layout=result.layout)
    for split, source in result.sources.items():
        layout = layout_as_recorded(settings, split, source)
        settings = layout.settings
        beside = layout.place(split).with_name("train")
        if result.layout == "icsv31" and not chosen & {"train_dir", "data_dir"} and beside.is_dir():
            settings = replace(settings, train_dir=beside)
        settings = replace(settings, chosen=settings.chosen | {"layout", layout.place_key(split)})
    return settings


def _model_file(result: Result) -> Path:
    """The model that wrote a result, which may since have been kept under a numbered name."""
    if not result.sources:
        raise RotorearError(
            f"No model made the score files in {result.folder}, so none can be fused."
        )
    source = next(iter(result.sources.values()))
    recorded = Path(source["model"])
    moved = result.folder.parent.parent / "model" / recorded.parent.name
    for folder in (recorded.parent, result.folder, moved):
        for path in sorted(folder.glob(f"*{recorded.suffix}"), reverse=True):
            if path.is_file() and file_digest(path) == source["model_sha256"]:
                return path
    raise RotorearError(f"The model that wrote {result.folder} is no longer at {recorded}.")
