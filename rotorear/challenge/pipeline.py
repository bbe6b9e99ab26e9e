"""The work of train.py, eval.py and test.py."""

import contextlib
import hashlib
import logging
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from rotorear.challenge import record
from rotorear.challenge.layouts.base import Truth
from rotorear.challenge.metric import WEIGHTS
from rotorear.challenge.results import Result, add_split, layout_as_recorded
from rotorear.challenge.scorefiles import format_scores, read_scores, score_file
from rotorear.challenge.workspace import Workspace
from rotorear.clips import Clips
from rotorear.config import Settings
from rotorear.detectors.base import Detector, new_detector
from rotorear.detectors.saving import load_model, save_model
from rotorear.errors import RotorearError, import_extra, listing
from rotorear.runtime.device import choose_device
from rotorear.runtime.energy import Meter
from rotorear.runtime.version import __version__
from rotorear.storage.files import file_digest, locked, prepare_file, write_file, write_json
from rotorear.storage.outputs import MODEL, prepare_outputs
from rotorear.training import Checkpoints

log = logging.getLogger(__name__)


def run(
    settings: Settings, *, train: bool, splits: Sequence[str], workspace: Workspace | None = None
) -> Result:
    """Train or load a detector, then score those of the splits that the data has."""
    job = Job(settings, workspace or Workspace(), train, splits)
    job.check()
    return job.finish()


class Job:
    """One run. All of its input is checked before the long work."""

    def __init__(
        self, settings: Settings, workspace: Workspace, train: bool, splits: Sequence[str]
    ) -> None:
        self.settings, self.workspace, self.train = settings, workspace, train
        self.meter, self.layout = Meter(settings.energy), workspace.layout(settings)
        self.splits = [split for split in splits if self.layout.has(split)] or list(splits[-1:])
        self.files = {s: workspace.files(settings, s) for s in ["train"] * train + self.splits}
        self.truth: dict[str, Truth] = {}
        self.clips: dict[str, Clips] = {}
        device = choose_device(settings)
        self.detector, self.model = (
            (new_detector(settings, device), "") if train else _load(settings, device)
        )

    def check(self) -> None:
        settings = self.settings
        self.clips = {s: self.workspace.clips(settings, s, self.detector) for s in self.files}
        for split in self.splits:
            names = [clip.name for clip in self.clips[split]]
            self.truth[split] = self.layout.truth(split, names, self.layout.place(split))
            if self.train:
                refuse_leaks(self.clips["train"].fingerprints, self.clips[split])
        prepare_file(settings.result_dir / record.METRICS_FILE)
        for split in self.splits:
            prepare_file(score_file(settings.result_dir, split))
        if self.train:
            prepare_outputs((settings.model_file, MODEL))

    def finish(self) -> Result:
        started = time.perf_counter()
        if self.train:
            self._train()
        result = self._score(started) if self.splits else Result(self.settings.result_dir)
        result.notes += map(str, self.meter.readings)
        return result

    def provenance(self) -> dict[str, Any]:
        """The settings, code and training clips that the detector's scores follow from."""
        detector = self.detector
        trained_on = self.clips["train"].fingerprints if self.train else detector.trained_on
        return {
            "layout": self.settings.layout,
            "settings": asdict(detector.settings),
            "training_data": {"clips": len(trained_on), "sha256": record.digest(trained_on)},
            "versions": {
                "rotorear": __version__,
                "detector_sha256": record.digest(list(map(file_digest, detector.source_files()))),
                "python": platform.python_version(),
                "torch": torch.__version__,
                "numpy": np.__version__,
            },
        }

    def _train(self) -> None:
        detector, path = self.detector, self.settings.model_file
        with locked(path), _loss_log(self.settings) as log_loss:  # its checkpoints too
            log.info(
                "Training %s on %d clips.", detector.settings.detector, len(self.clips["train"])
            )
            with self.meter.measure("features and training"):
                detector.fit(self.clips["train"], Checkpoints(path, self.settings.resume, log_loss))
            save_model(detector, path)
            self.model = file_digest(path)
        loss = f" The last epoch's loss was {detector.history[-1]:.5g}." if detector.history else ""
        log.info("Saved the model as %s.%s", path, loss)

    def _scores_of(self, split: str) -> dict[str, float]:
        clips = self.clips.get(split) or self.workspace.clips(self.settings, split, self.detector)
        return dict(zip((c.name for c in clips), self.detector.score(clips).tolist(), strict=True))

    def _score(self, started: float) -> Result:
        folder = self.settings.result_dir
        with self.meter.measure("features and inference"):
            scores = {split: self._scores_of(split) for split in self.splits}
        own_files = {}
        if "test" in scores:
            own_files = self.layout.own_files(scores["test"], lambda: self._scores_of("train"))
        sources = {split: self._source(split, own) for split, own in scores.items()}
        if own_files:
            sources["test"]["own_files"] = list(own_files)
        content = {
            "detector": self.detector.settings.detector,
            **self.provenance(),
            "device": str(self.detector.device),
            "seconds": time.perf_counter() - started,
            "energy": list(map(asdict, self.meter.readings)),
            "training_loss": self.detector.history,
        }
        with locked(folder / record.METRICS_FILE):
            content["sources"] = sources = record.make_room(folder, sources, own_files) | sources
            write_json(folder / record.METRICS_FILE, content)  # so no file is ever without it
            for split, own in scores.items():
                write_file(path := score_file(folder, split), format_scores(own))
                log.info("Wrote %s.", path)
            for name, text in own_files.items():
                write_file(folder / name, text)
            result = self._result(sources)
            write_json(folder / record.METRICS_FILE, result.figures() | content)
        return result

    def _source(self, split: str, scores: dict[str, float]) -> record.Source:
        clips, truth, own = self.clips[split], self.truth[split], self.detector.settings
        return {
            "model": str(self.settings.model_file.absolute()),
            "model_sha256": self.model,
            "csv_sha256": hashlib.sha256(format_scores(scores).encode()).hexdigest(),
            "ranking_sha256": record.ranking_digest(scores),
            "clips_sha256": clips.digest,
            "sr": own.sr,
            "window_seconds": own.window_seconds,
            "files_sha256": self.files[split],
            "folder": str(self.layout.place(split).absolute()),
            "labels": truth.table and str(truth.table.absolute()),
            "labels_sha256": record.labels_digest(truth),
            "skipped": len(clips.skipped),
            "skipped_clips": [c.name for c in self.layout.clips(split) if c.name not in scores],
            "trained_on": len(find_leaks(self.detector.trained_on, clips)),
        }

    def _result(self, sources: dict[str, record.Source]) -> Result:
        """The score files of this model and this data. Any other is left out of S."""
        settings, folder = self.settings, self.settings.result_dir
        result = Result(folder, layout=settings.layout, settings=asdict(self.detector.settings))
        for split in WEIGHTS:
            path, source = score_file(folder, split), sources.get(split, {})
            if split in self.splits:
                add_split(result, split, self.layout, source)
            elif not path.exists():
                result.absent[split] = f"this model has no {path} (run {split}.py)"
                if not self.layout.has(split):
                    result.absent[split] = f"the data has no {split} split"
            else:
                try:
                    if not record.is_of_file(source, path, read_scores(path)):
                        raise RotorearError(f"{path} is not from this model (run {split}.py again)")
                    add_split(result, split, layout_as_recorded(settings, split, source), source)
                except RotorearError as error:
                    result.absent[split] = str(error).removesuffix(".")
        return result


def _load(settings: Settings, device: torch.device) -> tuple[Detector, str]:
    """The model and its digest, though a training run may be replacing the file."""
    path = settings.model_file
    while True:
        before = file_digest(path) if path.is_file() else ""
        detector = load_model(path, settings, device)
        if file_digest(path) == before:
            return detector, before


@contextlib.contextmanager
def _loss_log(settings: Settings) -> Iterator[Callable[[str, float, int], None]]:
    if settings.tensorboard is None:
        yield lambda name, loss, epoch: None
        return
    import_extra("tensorboard", "tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    name = f"{settings.result_dir.resolve().name} {time.strftime('%Y-%m-%d %H.%M.%S')}"
    with SummaryWriter(str(settings.tensorboard / name), flush_secs=5) as writer:
        yield lambda name, loss, epoch: writer.add_scalar(f"loss/{name or 'train'}", loss, epoch)


def find_leaks(trained_on: dict[str, str], clips: Clips) -> list[str]:
    """Training clips that are, by their sound, among these clips under another name."""
    by_sound = {fingerprint: name for name, fingerprint in clips.fingerprints.items()}
    return [
        f"{name} is {by_sound[sound]}" for name, sound in trained_on.items() if sound in by_sound
    ]


def refuse_leaks(trained_on: dict[str, str], clips: Clips) -> None:
    if leaks := find_leaks(trained_on, clips):
        raise RotorearError(f"Eval or test clips are among the training clips:{listing(leaks)}")
