"""The work of train.py, eval.py and test.py."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rotorear.challenge.metric import WEIGHTS
from rotorear.challenge.results import (
    METRICS_FILE,
    Result,
    TestLabels,
    labels_for,
    make_split,
    read_sources,
)
from rotorear.challenge.scorefiles import read_scores, score_file, write_scores
from rotorear.clips import Clips
from rotorear.config import Settings
from rotorear.dataset import decode, list_split
from rotorear.detectors import detector_class
from rotorear.detectors.base import Detector
from rotorear.detectors.saving import load_model, save_model
from rotorear.device import choose_device
from rotorear.energy import Meter
from rotorear.errors import RotorearError, listing
from rotorear.files import file_digest, prepare_file, write_json

log = logging.getLogger(__name__)


def run(settings: Settings, *, train: bool, splits: Sequence[str]) -> Result:
    """Train or load a detector, then score the given splits. All input is checked first."""
    kind, meter = detector_class(settings.detector), Meter(settings.energy)
    listed = {
        split: list_split(settings.folder(split), split) for split in ["train"] * train + [*splits]
    }
    device = choose_device(settings)
    detector = (
        kind(settings, device) if train else load_model(settings.model_file, settings, device)
    )
    clips = {split: decode(own, detector.settings) for split, own in listed.items()}
    test = None
    if "test" in splits:
        names = [clip.name for clip in clips["test"]]
        test = labels_for(names, settings.test_dir, settings.test_labels)
    prepare_file(settings.result_dir / METRICS_FILE)
    for split in splits:
        prepare_file(score_file(settings.result_dir, split))
    if train:
        _train(detector, clips.pop("train"), list(clips.values()), meter)
    result = _score(detector, clips, test, meter) if splits else Result(settings.result_dir)
    result.notes += map(str, meter.readings)
    return result


def refuse_leaks(trained_on: dict[str, str], clips: Clips) -> None:
    """Refuse training clips that are, by their sound, eval or test clips under another name."""
    by_sound = {fingerprint: name for name, fingerprint in clips.fingerprints.items()}
    if leaks := [f"{name} is {by_sound[f]}" for name, f in trained_on.items() if f in by_sound]:
        raise RotorearError(f"Eval or test clips are among the training clips:{listing(leaks)}")


def _train(detector: Detector, clips: Clips, held_out: list[Clips], meter: Meter) -> None:
    path = detector.settings.model_file
    for others in held_out:
        refuse_leaks(clips.fingerprints, others)
    prepare_file(path)
    log.info("Training %s on %d clips.", detector.settings.detector, len(clips))
    with meter.measure("features and training"):
        detector.fit(clips, path.parent / "checkpoints" / path.stem)
    save_model(detector, path)
    loss = f" The last epoch's loss was {detector.history[-1]:.5g}." if detector.history else ""
    log.info("Saved the model as %s.%s", path, loss)


def _score(
    detector: Detector, clips: dict[str, Clips], test: TestLabels | None, meter: Meter
) -> Result:
    settings = detector.settings
    result = Result(settings.result_dir)
    with meter.measure("features and inference"):
        scores = {
            split: dict(zip((clip.name for clip in own), detector.score(own).tolist(), strict=True))
            for split, own in clips.items()
        }
    model = file_digest(settings.model_file)
    sources = read_sources(result.folder)
    for split in WEIGHTS:
        path, source = score_file(result.folder, split), sources.get(split, {})
        if split in scores:
            write_scores(path, scores[split])
            log.info("Wrote %s.", path)
            labels = test.path if split == "test" and test and not test.missing else None
            sources[split] = source = {
                "model": str(settings.model_file.absolute()),
                "model_sha256": model,
                "csv_sha256": file_digest(path),
                "clips_sha256": clips[split].digest,
                "folder": str(settings.folder(split).absolute()),
                "labels": labels and str(labels.absolute()),
                "skipped": len(clips[split].skipped),
            }
        elif not path.exists():
            result.absent[split] = f"{path} is not there yet (run {split}.py)"
            continue
        elif (source.get("model_sha256"), source.get("csv_sha256")) != (model, file_digest(path)):
            result.absent[split] = f"{path} is not from this model (run {split}.py again)"
            continue
        else:
            scores[split] = read_scores(path)
        folder = Path(source["folder"])
        if split == "test" and test is None:
            recorded = Path(source["labels"] or "")
            test = labels_for(list(scores[split]), folder, recorded if recorded.is_file() else None)
        labels_of_split = test if split == "test" else None
        result.splits[split] = make_split(split, scores[split], folder, path, labels_of_split)
        if source["skipped"]:
            result.notes.append(
                f"The {split} figures leave out {source['skipped']} unusable files."
            )
    record = {"detector": settings.detector, **result.figures(), "sources": sources}
    record |= {"energy": list(map(asdict, meter.readings)), "training_loss": detector.history}
    write_json(result.folder / METRICS_FILE, record)
    return result
