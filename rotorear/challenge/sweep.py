"""A grid of runs over one decoding of the data. It goes on where it was interrupted."""

import itertools
import json
import logging
import math
import shutil
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rotorear.challenge import record
from rotorear.challenge.job import Job
from rotorear.challenge.metric import WEIGHTS
from rotorear.challenge.pipeline import run_scripts, splits_at_hand
from rotorear.challenge.scorefiles import score_file
from rotorear.challenge.workspace import Workspace
from rotorear.config import FEATURE_KEYS, KEY_TYPES, Settings, load_settings, short_name
from rotorear.detectors import detector_class
from rotorear.errors import RotorearError, UnusableClipsError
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
class GridPoint:
    varied: dict[str, str]  # blank for a key that its detector does not have
    settings: Settings


def plan(
    config: Path | None,
    given: Mapping[str, Any],
    seeds: Sequence[str],
    varied: Mapping[str, Sequence[str]],
    out: Path,
) -> list[GridPoint]:
    """Every combination, with every seed. `config` and `given` are the settings that all share."""
    if barred := [key for key in _NOT_VARIED if key in varied or (key != "seed" and key in given)]:
        raise RotorearError(f"A sweep sets {barred[0]} itself, from --seeds and --out.")
    if math.prod(map(len, [seeds, *varied.values()])) > MAX_RUNS:
        raise RotorearError(f"A sweep has at most {MAX_RUNS:,} runs.")
    points: dict[Path, GridPoint] = {}
    asked, used = dict[str, object](), set[str]()
    for *values, seed in itertools.product(*varied.values(), seeds or [""]):
        cells = dict(zip(varied, values, strict=True))
        flags = {key: cells[key] for key in cells.keys() & KEY_TYPES.keys()}
        params = given.get("params", {}) | {key: cells[key] for key in cells.keys() - flags}
        flags |= {"seed": seed} if seeds else {}
        settings = load_settings(config, **{**given, **flags, "params": params})
        kind = detector_class(settings.detector)
        known = {f.name for f in fields(kind.config_class())} | KEY_TYPES.keys() - FEATURE_KEYS
        asked |= settings.params
        used |= known
        cells = {key: value if key in known else "" for key, value in cells.items()}
        words = [f"{key}={quote(value, ' =+')}" for key, value in cells.items() if value]
        folder = out / "runs" / ",".join([*words, f"seed={settings.seed}"])
        settings = replace(
            settings,
            detector=kind,
            params={key: value for key, value in settings.params.items() if key in known},
            result_dir=folder,
            model_dir=folder,
            model_path=Path("model.pth"),
        )
        _check_parameters(settings)
        points.setdefault(folder, GridPoint(cells, settings))
    _check_parameters(replace(settings, params={key: asked[key] for key in asked.keys() - used}))
    if unused := varied.keys() - used:
        raise RotorearError(f"None of these detectors has a use for {min(unused)}, to vary it.")
    return list(points.values())


def _check_parameters(settings: Settings) -> None:
    """Refuse a parameter that the detector does not have, or a value out of its range."""
    kind = detector_class(settings.detector).config_class()
    settings.pick(kind, detector=short_name(settings.detector))


def sweep(points: Sequence[GridPoint], out: Path) -> Iterator[tuple[Row, bool]]:
    """Yield each run's row of runs.csv, and whether it was reused from an earlier sweep."""
    table, rows = out / RUNS_FILE, list[Row]()
    prepare_outputs((table, table_with("run", "seed")))
    combinations = len({tuple(point.varied.values()) for point in points})
    workspace = Workspace(keep_audio=combinations > 1)
    for point in points:  # now, while the files are as they were imported
        workspace.code_digest(detector_class(point.settings.detector))
    with locked(table):
        for point in points:
            job = Job(point.settings, workspace)
            job.similar_runs = len(points) // combinations
            splits = splits_at_hand(job, list(WEIGHTS))
            for split in ("train", *splits):  # a fault of the data ends the sweep
                job.layout.clips(split)
            reused, error = False, ""
            try:
                reused = _run_unless_done(job, splits)
            except UnusableClipsError:
                raise
            except (Exception, SystemExit) as failure:
                error = _describe(failure)
            rows.append(_row(point, error))
            if not reused or point is points[-1]:
                _write(table, rows)
            yield rows[-1], reused


def _run_unless_done(job: Job, splits: list[str]) -> bool:
    job.new_detector()
    job.check(["train", *splits])
    if _is_done(job, splits):
        return True
    checkpoints = job.settings.model_dir / "checkpoints"
    try:
        job.settings = replace(job.settings, resume=checkpoints.exists())
        run_scripts(job, train=True, splits=splits)
    except OtherRunError:
        job.settings = replace(job.settings, resume=False)
        run_scripts(job, train=True, splits=splits)
    shutil.rmtree(checkpoints, ignore_errors=True)  # thrice a model's size, and of no more use
    return False


def _is_done(job: Job, splits: list[str]) -> bool:
    """Whether its folder holds a whole result of these very settings, code and data."""
    folder = job.settings.result_dir
    recorded = read_json(folder / record.METRICS_FILE)
    wanted = json.loads(json.dumps(job.provenance()))
    if "auc" not in recorded or any(recorded.get(key) != value for key, value in wanted.items()):
        return False
    if job.settings.eval_every and not recorded["eval_auc_by_epoch"]:
        return False
    for split in splits:
        path = score_file(folder, split)
        now = {
            "csv_sha256": path.exists() and file_digest(path),
            "clips_sha256": job.clips[split].digest,
            "truth_sha256": record.truth_digest(job.truth[split]),
        }
        if not now.items() <= recorded["sources"].get(split, {}).items():
            return False
    return set(recorded["sources"]) == set(splits)


def _describe(failure: BaseException) -> str:
    if isinstance(failure, RotorearError):
        return str(failure)
    frames = traceback.extract_tb(failure.__traceback__)
    place = next((f for f in reversed(frames) if "site-packages" not in f.filename), frames[-1])
    return f"{type(failure).__name__}: {failure} ({Path(place.filename).name}, line {place.lineno})"


def _row(point: GridPoint, error: str) -> Row:
    folder = point.settings.result_dir
    figures = {} if error else read_json(folder / record.METRICS_FILE)

    def means(kind: str) -> Row:
        return {f"{s}_{kind}": figures.get(kind, {}).get(s, {}).get("mean") for s in WEIGHTS}

    row: Row = {"run": f"runs/{folder.name}", "seed": point.settings.seed, **point.varied}
    row |= {**means("auc"), "S": figures.get("S"), **means("pauc")}
    if point.settings.layout == "dcase":
        row["dcase_score"] = figures.get("dcase", {}).get("score")
    return row | {"seconds": figures.get("seconds"), "error": error}


def _write(table: Path, rows: Sequence[Row]) -> None:
    """A table with rows that this one lacks is of another sweep, and is kept beside it."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    earlier = table.read_text("utf-8-sig", "replace").splitlines() if table.exists() else []
    if set(earlier) - set(format_table(lines).splitlines()):
        log.warning("The earlier table is kept as %s.", keep_earlier(table))
    write_sheet(table, lines)
