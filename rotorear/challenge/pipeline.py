"""Running the steps of train.py, eval.py and test.py, one script or all in a row."""

import contextlib
import importlib
import logging
from collections.abc import Sequence

from rotorear.challenge.job import Job
from rotorear.challenge.record import METRICS_FILE
from rotorear.challenge.results import Result
from rotorear.challenge.workspace import Workspace
from rotorear.config import FEATURE_KEYS, Settings
from rotorear.storage.files import locked

log = logging.getLogger(__name__)


def run(
    settings: Settings,
    *,
    train: bool,
    splits: Sequence[str],
    workspace: Workspace | None = None,
    printing: bool = False,
) -> Result:
    """Train or load a detector, then score those of the splits that the data has."""
    job = Job(settings, workspace)
    scored = splits_at_hand(job, splits)
    if train:
        config = job.new_detector().settings
        if unused := sorted(settings.chosen.intersection(FEATURE_KEYS) - vars(config).keys()):
            log.warning("%s has no use for %s.", job.name, " or ".join(unused))
    if train and scored:
        job.check(["train", *scored])
    if printing and scored:
        job.prints_after, job.prints_final_score = scored[-1], "test" in splits
    run_scripts(job, train=train, splits=scored)
    if printing and not scored:
        for reading in job.meter.readings:
            print(reading)
    return job.result


def splits_at_hand(job: Job, splits: Sequence[str]) -> list[str]:
    """If the data has none of them, the last stays, so that reading it explains what is missing."""
    return [split for split in splits if job.layout.has(split)] or list(splits[-1:])


def run_scripts(job: Job, *, train: bool, splits: Sequence[str]) -> None:
    if train:
        importlib.import_module("rotorear.train").main(job)
    # Another run's files must not come between this one's two.
    metrics = job.settings.result_dir / METRICS_FILE
    with locked(metrics) if len(splits) > 1 else contextlib.nullcontext():
        for split in splits:
            importlib.import_module(f"rotorear.{split}").main(job)
