"""The work of train.py, eval.py and test.py."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

from rotorear.challenge.results import (
    METRICS_FILE,
    Result,
    TestLabels,
    labels_for,
    read_sources,
    result_of_model,
)
from rotorear.challenge.scorefiles import score_file, write_scores
from rotorear.clips import Clips
from rotorear.config import Settings
from rotorear.dataset import list_split
from rotorear.detectors.base import Detector, new_detector
from rotorear.detectors.saving import load_model, save_model
from rotorear.errors import RotorearError, listing
from rotorear.runtime.device import choose_device
from rotorear.runtime.energy import Meter
from rotorear.storage.files import file_digest, prepare_file, write_json

log = logging.getLogger(__name__)


def run(settings: Settings, *, train: bool, splits: Sequence[str]) -> Result:
    """Train or load a detector, then score the given splits. All input is checked first."""
    meter = Meter(settings.energy)
    listed = {
        split: list_split(settings.folder(split), split) for split in ["train"] * train + [*splits]
    }
    device = choose_device(settings)
    detector = (
        new_detector(settings, device)
        if train
        else load_model(settings.model_file, settings, device)
    )
    # The meter counts features but not decoding, so under it the two do not overlap.
    options = {"threads": settings.n_workers, "skip_bad": settings.skip_bad}
    clips = {
        split: detector.read_clips(own, features=not settings.energy, **options)
        for split, own in listed.items()
    }
    test = None
    if "test" in splits:
        names = [clip.name for clip in clips["test"]]
        test = labels_for(names, settings.test_dir, settings.test_labels)
    prepare_file(settings.result_dir / METRICS_FILE)
    for split in splits:
        prepare_file(score_file(settings.result_dir, split))
    if train:
        _train(detector, clips.pop("train"), list(clips.values()), settings, meter)
    result = (
        _score(detector, clips, test, settings, meter) if splits else Result(settings.result_dir)
    )
    result.notes += map(str, meter.readings)
    return result


def find_leaks(trained_on: dict[str, str], clips: Clips) -> list[str]:
    """Training clips that are, by their sound, among these clips under another name."""
    by_sound = {fingerprint: name for name, fingerprint in clips.fingerprints.items()}
    return [
        f"{name} is {by_sound[sound]}" for name, sound in trained_on.items() if sound in by_sound
    ]


def refuse_leaks(trained_on: dict[str, str], clips: Clips) -> None:
    if leaks := find_leaks(trained_on, clips):
        raise RotorearError(f"Eval or test clips are among the training clips:{listing(leaks)}")


def _train(
    detector: Detector, clips: Clips, held_out: list[Clips], settings: Settings, meter: Meter
) -> None:
    path = settings.model_file
    for others in held_out:
        refuse_leaks(clips.fingerprints, others)
    prepare_file(path)
    log.info("Training %s on %d clips.", detector.settings.detector, len(clips))
    with meter.measure("features and training"):
        detector.fit(clips, path.parent / "checkpoints" / path.stem, settings.resume)
    save_model(detector, path)
    loss = f" The last epoch's loss was {detector.history[-1]:.5g}." if detector.history else ""
    log.info("Saved the model as %s.%s", path, loss)


def _score(
    detector: Detector,
    clips: dict[str, Clips],
    test: TestLabels | None,
    settings: Settings,
    meter: Meter,
) -> Result:
    with meter.measure("features and inference"):
        scores = {split: detector.score(own).tolist() for split, own in clips.items()}
    model, sources = file_digest(settings.model_file), read_sources(settings.result_dir)
    labels = test.path if test and not test.missing else None
    for split, own in clips.items():
        path = score_file(settings.result_dir, split)
        write_scores(path, dict(zip((clip.name for clip in own), scores[split], strict=True)))
        log.info("Wrote %s.", path)
        sources[split] = {
            "model": str(settings.model_file.absolute()),
            "model_sha256": model,
            "csv_sha256": file_digest(path),
            "clips_sha256": own.digest,
            "folder": str(settings.folder(split).absolute()),
            "labels": str(labels.absolute()) if labels and split == "test" else None,
            "skipped": len(own.skipped),
            "trained_on": len(find_leaks(detector.trained_on, own)),
        }
    result = result_of_model(settings.result_dir, sources, model)
    record = {"detector": detector.settings.detector, **result.figures(), "sources": sources}
    record |= {"energy": list(map(asdict, meter.readings)), "training_loss": detector.history}
    write_json(result.folder / METRICS_FILE, record)
    return result
