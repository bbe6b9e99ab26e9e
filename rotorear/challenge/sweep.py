"""A grid of runs over one decoding of the data. It goes on where it was interrupted."""

import itertools
import json
import logging
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rotorear.challenge import record
from rotorear.challenge.metric import WEIGHTS
from rotorear.challenge.pipeline import Job
from rotorear.challenge.scorefiles import score_file
from rotorear.challenge.workspace import Workspace
from rotorear.config import KEY_TYPES, Settings, load_settings, short_name
from rotorear.detectors import detector_class
from rotorear.errors import RotorearError
from rotorear.storage.files import file_digest, keep_earlier, locked, read_json
from rotorear.storage.outputs import prepare_outputs, table_with
from rotorear.storage.tables import format_table, write_sheet
from rotorear.training.checkpoint import OtherRunError

log = logging.getLogger(__name__)

RUNS_FILE = "runs.csv"
MAX_RUNS = 10_000
_NOT_VARIED = ("seed", "result_dir", "model_dir", "model_path", "resume")

Row = dict[str, Any]


@dataclass(frozen=True)
class Run:
    varied: dict[str, str]  # blank for a parameter that its detector does not have
    settings: Settings


def plan(
    config: Path | None,
    given: Mapping[str, Any],
    seeds: Sequence[str],
    varied: Mapping[str, Sequence[str]],
    out: Path,
) -> list[Run]:
    """Every combination, with every seed. `config` and `given` are the settings that all share."""
    if barred := [key for key in _NOT_VARIED if key in varied or (key != "seed" and key in given)]:
        raise RotorearError(f"A sweep sets {barred[0]} itself, from --seeds and --out.")
    if math.prod(map(len, [seeds, *varied.values()])) > MAX_RUNS:
        raise RotorearError(f"A sweep has at most {MAX_RUNS:,} runs.")
    runs: dict[Path, Run] = {}
    asked, used = dict[str, object](), set[str]()
    for *values, seed in itertools.product(*varied.values(), seeds or [""]):
        own = dict(zip(varied, values, strict=True))
        flat = {key: own[key] for key in own.keys() & KEY_TYPES.keys()}
        flat |= {"seed": seed} if seeds else {}
        params = given.get("params", {}) | {key: own[key] for key in own.keys() - flat}
        settings = load_settings(config, **{**given, **flat, "params": params})
        known = {field.name for field in fields(detector_class(settings.detector).config_class())}
        asked |= settings.params
        used |= known
        own = {key: value if key in known or key in flat else "" for key, value in own.items()}
        words = [f"{key}={quote(value, ' =+')}" for key, value in own.items() if value]
        folder = out / "runs" / ",".join([*words, f"seed={settings.seed}"])
        settings = replace(
            settings,
            params={key: value for key, value in settings.params.items() if key in known},
            result_dir=folder,
            model_dir=folder,
            model_path=Path("model.pth"),
        )
        _config_of(settings)
        runs.setdefault(folder, Run(own, settings))
    _config_of(replace(settings, params={key: asked[key] for key in asked.keys() - used}))
    return list(runs.values())


def _config_of(settings: Settings) -> object:
    """Refuses a parameter that the detector does not have, or a value out of its range."""
    kind = detector_class(settings.detector).config_class()
    return settings.pick(kind, detector=short_name(settings.detector))


def sweep(runs: Sequence[Run], out: Path) -> Iterator[Row]:
    """Yield each run's row of runs.csv. That is written anew after each run that had work to do."""
    table, rows = out / RUNS_FILE, list[Row]()
    prepare_outputs((table, table_with("run", "seed")))
    workspace = Workspace(keep_audio=len({tuple(run.varied.values()) for run in runs}) > 1)
    with locked(table):
        for run in runs:
            job = Job(run.settings, workspace, train=True, splits=list(WEIGHTS))
            job.check()
            done = _is_done(job)
            rows.append(_row(run, "" if done else _finish(job)))
            if not done or run is runs[-1]:
                _write(table, rows)
            yield rows[-1]


def _is_done(job: Job) -> bool:
    """Whether its folder holds a whole result of these very settings, code and clips."""
    folder = job.settings.result_dir
    recorded, wanted = (
        read_json(folder / record.METRICS_FILE),
        json.loads(json.dumps(job.provenance())),
    )
    if "auc" not in recorded or any(recorded.get(key) != value for key, value in wanted.items()):
        return False
    for split in job.splits:
        source, path, truth = (
            recorded["sources"].get(split, {}),
            score_file(folder, split),
            job.truth[split],
        )
        now = {
            "csv_sha256": path.exists() and file_digest(path),
            "clips_sha256": job.clips[split].digest,
            "labels_sha256": record.labels_digest(truth),
        }
        if not now.items() <= source.items():
            return False
    return True


def _finish(job: Job) -> str:
    """Return what went wrong, if anything: one diverged run does not end the others."""
    checkpoints = job.settings.model_dir / "checkpoints"
    try:
        try:
            job.settings = replace(job.settings, resume=checkpoints.exists())
            job.finish()
        except OtherRunError:
            job.settings = replace(job.settings, resume=False)
            job.finish()
    except RotorearError as error:
        return str(error)
    shutil.rmtree(checkpoints, ignore_errors=True)  # thrice a model's size, and of no more use
    return ""


def _row(run: Run, error: str) -> Row:
    folder = run.settings.result_dir
    figures = {} if error else read_json(folder / record.METRICS_FILE)
    row: Row = {"run": f"runs/{folder.name}", "seed": run.settings.seed, **run.varied}
    for kind in ("auc", "pauc"):
        row |= {f"{s}_{kind}": figures.get(kind, {}).get(s, {}).get("mean") for s in WEIGHTS}
        row.setdefault("S", figures.get("S"))
    if run.settings.layout == "dcase":
        row["dcase_score"] = figures.get("dcase", {}).get("score")
    return row | {"seconds": figures.get("seconds"), "error": error}


def _write(table: Path, rows: Sequence[Row]) -> None:
    """A table with rows that this one lacks is of another sweep, and is kept beside it."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    earlier = table.read_text("utf-8-sig", "replace").splitlines() if table.exists() else []
    if set(earlier) - set(format_table(lines).splitlines()):
        log.warning("The earlier table is kept as %s.", keep_earlier(table))
    write_sheet(table, lines)
