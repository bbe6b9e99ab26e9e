"""Checking a run and laying out its submission."""

import logging
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from rotorear.audio import is_clutter
from rotorear.challenge.job import refuse_leaks
from rotorear.challenge.official import ORIGIN_NOTES
from rotorear.challenge.report import charts
from rotorear.challenge.report.breakdown import grids_of
from rotorear.challenge.report.runs import drones_by_split, make_runs
from rotorear.challenge.results import Result, read_result
from rotorear.challenge.scorefiles import score_file, write_scores
from rotorear.challenge.sources import code_digest
from rotorear.challenge.submission.archive import write_archive
from rotorear.challenge.submission.proof import FUSE_ADVICE, prove
from rotorear.clips.names import list_split, parse_name
from rotorear.config import FEATURE_KEYS, Settings
from rotorear.detectors.base import Detector
from rotorear.detectors.fused import FusedDetector
from rotorear.detectors.saving import load_model
from rotorear.errors import RotorearError, listing
from rotorear.pages.html import render
from rotorear.pages.style import as_figure, encode, styled
from rotorear.runtime.device import choose_device
from rotorear.storage.files import file_digest, prepare_folder, staging_folder, write_file
from rotorear.storage.tables import name_key

log = logging.getLogger(__name__)


def submit(settings: Settings, out: Path) -> list[str]:
    """Write a submission into a new folder, whole or not at all. Return what to tell the user."""
    if out.exists() and not all(is_clutter(entry.name) for entry in out.iterdir()):
        raise RotorearError(
            f"{out} is not empty, and may hold your edits. Choose another with --out."
        )
    result = read_result(settings.result_dir, settings)
    if result.layout != "icsv31":
        raise RotorearError(f"A submission is of the challenge's layout, not of {result.layout}.")
    if skipped := sum(split.skipped for split in result.splits.values()):
        raise RotorearError(
            f"A submission needs a score for every clip, and {skipped} are missing, having been "
            "skipped as unusable. Replace those files, and score again without --skip-bad."
        )
    if result.absent:
        raise RotorearError(
            f"A submission needs both score files: {', '.join(result.absent.values())}."
        )
    if not result.sources and not settings.model_file.exists():
        raise RotorearError(f"No model made the score files in {result.folder}. {FUSE_ADVICE}")
    detector = load_model(settings.model_file, settings, choose_device(settings))
    for name, source in result.sources.items():  # files that have no record are left to `prove`
        if source["model_sha256"] != file_digest(settings.model_file):
            raise RotorearError(
                f"{score_file(result.folder, name)} is stale: it was written by another model than "
                f"{settings.model_file}. Run {name}.py again."
            )
    clips = {name: list_split(split.folder, name) for name, split in result.splits.items()}
    if leaks := [n for n in detector.trained_on if (f := parse_name(n)) and f.split != "train"]:
        raise RotorearError(f"The model was trained on eval or test clips:{listing(leaks)}")
    for listed in clips.values():
        refuse_leaks(detector.trained_on, detector.read_clips(listed, features=False))
    with staging_folder(out.parent) as staging:
        for name, split in result.splits.items():  # in the organisers' form, however it was saved
            scores = {name_key(clip): score for clip, score in split.scores.items()}
            in_order = {clip.name: scores[name_key(clip.name)] for clip in clips[name]}
            write_scores(score_file(staging, name), in_order)
        packed = write_archive(staging / "code.zip", settings.model_file, detector)
        log.info("Running the zip's own eval.py and test.py.")
        gap, needs = prove(staging / "code.zip", result, settings)
        if needs:
            with zipfile.ZipFile(staging / "code.zip", "a") as archive:
                archive.writestr(
                    "NEEDS.txt", f"Beside this zip, the code needs:{listing(needs, None)}\n"
                )
        _write_draft(staging / "report", detector, replace(result, training_loss=detector.history))
        prepare_folder(out)
        for entry in staging.iterdir():
            entry.rename(out / entry.name)
    edited = detector.provenance.get("code_sha256") not in (None, code_digest(type(detector)))
    if edited and not isinstance(detector, FusedDetector):
        result.notes.append("The zip has the present code, which has changed since the training.")
    counts = " and ".join(f"{len(listed)} {name}" for name, listed in clips.items())
    return [
        f"The {counts} clips each have a finite score.",
        "No training clip is an eval or test clip."
        if detector.trained_on
        else "The model does not record its training clips, so they could not be checked.",
        f"code.zip holds:{listing(_by_folder(packed), None)}",
        f"code.zip, unpacked elsewhere, regenerates both files (largest relative gap {gap:.1e}).",
        f"It is not self-contained. As its NEEDS.txt says, it also needs:{listing(needs, None)}"
        if needs
        else "It used no network, and no file but its own, the clips and the libraries.",
        *result.notes,
        ORIGIN_NOTES[result.origin],
        f"The submission is in {out}. Finish report/draft.md and send it as a PDF.",
    ]


def _by_folder(names: list[str]) -> list[str]:
    folders: dict[str, list[str]] = {}
    for folder, _, name in sorted(name.rpartition("/") for name in names):
        folders.setdefault(folder or ".", []).append(name)
    return [f"{folder}/: {' '.join(files)}" for folder, files in folders.items()]


def _method(detector: Detector) -> str:
    if not isinstance(detector, FusedDetector):
        return detector.method()
    members = zip(detector.members, detector.settings.weights, strict=True)
    parts = [f"**{m.settings.detector}, with weight {w:g}.** {_method(m)}" for m, w in members]
    return "\n\n".join([detector.method(), *parts])


def _write_draft(folder: Path, detector: Detector, result: Result) -> None:
    prepare_folder(folder / "figures")
    [run] = runs = make_runs([result])
    with styled():
        figures = {
            "roc": as_figure([*charts.roc_curves({run: "run0"})]),
            "distributions": as_figure([*charts.distributions(run)]),
        }
        if losses := charts.training_curves(run, "run0", from_zero=False):
            figures["training"] = as_figure([losses], width=4.6)
        for name, figure in figures.items():
            write_file(folder / "figures" / f"{name}.pdf", encode(figure, "pdf"))
    settings = detector.settings
    features = ", ".join(
        f"{key} {getattr(settings, key)}" for key in FEATURE_KEYS if hasattr(settings, key)
    )
    draft = render(
        "rotorear.challenge.report",
        "draft.md",
        run=run,
        splits=drones_by_split(runs),
        grids=grids_of([result]),
        origin=ORIGIN_NOTES[result.origin],
        settings=settings,
        method=_method(detector),
        features=features if settings.detector == "wavenet" else "",
        networks=Counter(
            (repr(n), sum(p.numel() for p in n.parameters())) for n in detector.networks()
        ),
        clips=len(detector.trained_on),
        history=detector.history,
    )
    write_file(folder / "draft.md", draft)
