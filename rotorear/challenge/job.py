"""The pieces that train.py, eval.py and test.py take their steps with."""

import contextlib
import hashlib
import logging
import platform
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from rotorear.challenge import record
from rotorear.challenge.layouts.base import Truth
from rotorear.challenge.metric import drone_aucs
from rotorear.challenge.printing import print_result
from rotorear.challenge.results import Result, result_so_far
from rotorear.challenge.scorefiles import format_scores, score_file
from rotorear.challenge.workspace import Workspace
from rotorear.clips import Clips
from rotorear.config import Settings
from rotorear.detectors.base import Detector, Scores, new_detector
from rotorear.detectors.saving import load_model, save_model
from rotorear.errors import RotorearError, import_extra, listing
from rotorear.runtime.device import choose_device
from rotorear.runtime.energy import Meter
from rotorear.runtime.randomness import seeded
from rotorear.runtime.version import __version__
from rotorear.storage.files import digest, file_digest, locked, prepare_file, write_file, write_json
from rotorear.storage.outputs import MODEL, prepare_outputs
from rotorear.training import Checkpoints

log = logging.getLogger(__name__)


class Job:
    """One detector on one data set: its clips, its model file and its result folder."""

    detector: Detector

    def __init__(self, settings: Settings, workspace: Workspace | None = None) -> None:
        self.settings, self.workspace = settings, workspace or Workspace()
        self.layout, self.meter = self.workspace.layout(settings), Meter(settings.energy)
        self.device = choose_device(settings)
        self.clips: dict[str, Clips] = {}
        self.truth: dict[str, Truth] = {}
        self.result = Result(settings.result_dir)
        self.prints_after = ""  # a command's last split
        self.prints_final_score = True
        self.similar_runs = 1  # in a sweep, the runs that can share one compilation
        self._model_digest = ""  # of the model file, once it is saved or loaded
        self._started, self._last_written = 0.0, ""

    def new_detector(self) -> Detector:
        """The untrained detector that the settings ask for."""
        if not hasattr(self, "detector"):
            self.detector = new_detector(self.settings, self.device)
            self.detector.provenance["code_sha256"] = self.workspace.code_digest(
                type(self.detector)
            )
            if self.settings.eval_every and not self.detector.scores_while_learning:
                raise RotorearError(
                    f"{self.name} cannot score before it is fitted: no --eval-every."
                )
        return self.detector

    def load_model(self) -> Detector:
        """The trained detector: the one that this job has just saved, or else the model file's."""
        path = self.settings.model_file
        while not self._model_digest:
            before = file_digest(path) if path.is_file() else ""
            self.detector = load_model(path, self.settings, self.device)
            if file_digest(path) == before:  # else a training run has just replaced it
                self._model_digest = before
        return self.detector

    @property
    def name(self) -> str:
        return self.detector.settings.detector

    def check(self, splits: list[str]) -> None:
        """Read these splits now, so that bad input shows before the long work and any writing."""
        for split in splits:
            self._decode(split)
        for split in splits:
            self.read(split)

    def read(self, split: str) -> Clips:
        """A split's clips, as the detector's features. Its output is proved to be writable."""
        clips = self.clips[split] = self._decode(split)
        if split == "train":
            prepare_outputs((self.settings.model_file, MODEL))
            return clips
        if split not in self.truth:
            names = [clip.name for clip in clips]
            self.truth[split] = self.layout.truth(split, names, self.layout.place(split))
        if "train" in self.clips:
            refuse_leaks(self.clips["train"].fingerprints, clips)
        prepare_file(self.settings.result_dir / record.METRICS_FILE)
        prepare_file(score_file(self.settings.result_dir, split))
        return clips

    @contextlib.contextmanager
    def training(self) -> Iterator[Checkpoints]:
        """Hold the model file against other runs, and lend out checkpoints and logs."""
        settings, self._started = self.settings, time.perf_counter()
        if settings.eval_every:
            self._mean_auc(np.zeros(len(self.read("eval"))))  # fails now if it is undefined
        with locked(settings.model_file), self._scalar_log() as log_scalar:
            log.info("Training %s on %d clips.", self.name, len(self.clips["train"]))
            with self.meter.measure("features and training"):
                yield Checkpoints(
                    settings.model_file,
                    settings.resume,
                    identity={"code": self.detector.provenance["code_sha256"]},
                    log_scalar=log_scalar,
                    eval_auc=self._eval_auc,
                    eval_every=settings.eval_every,
                    similar_runs=self.similar_runs,
                )

    def save_model(self) -> None:
        """From here on the job scores with the model as it loads, just as eval.py would."""
        path = self.settings.model_file
        with locked(path):
            self.detector = save_model(self.detector, path)
            self._model_digest = file_digest(path)
        losses = self.detector.history
        last_loss = f" The last epoch's loss was {losses[-1]:.5g}." if losses else ""
        log.info("Saved the model as %s.%s", path, last_loss)

    @contextlib.contextmanager
    def scoring(self) -> Iterator[None]:
        """Seed the generators, in case a detector draws from them, and meter the energy."""
        self._started = self._started or time.perf_counter()
        with self.meter.measure("features and inference"), self._seeded():
            yield

    def write_scores(self, split: str, scores: Scores) -> Result:
        """Write a split's score file, and the figures and their provenance in metrics.json."""
        folder, by_name = self.settings.result_dir, _by_name(self.clips[split], scores)
        layout_files = (
            self.layout.challenge_files(by_name, self._train_scores) if split == "test" else {}
        )
        source = {split: self._source(split, by_name) | {"own_files": list(layout_files)}}
        trained = self.detector.provenance
        content = {
            "detector": self.name,
            **self.provenance(),
            "device": str(self.device),
            "seconds": time.perf_counter() - self._started,
            "energy": list(map(asdict, self.meter.readings)),
            "training_loss": self.detector.history,
            "eval_auc_by_epoch": trained.get("eval_auc_by_epoch", {}),
            "chosen_by_eval": trained.get("chosen_by_eval", False),
        }
        with locked(folder / record.METRICS_FILE):
            content["sources"] = record.set_aside_others(folder, source, layout_files) | source
            write_json(folder / record.METRICS_FILE, content)  # so no file is ever without it
            write_file(path := score_file(folder, split), format_scores(by_name))
            log.info("Wrote %s.", path)
            for name, text in layout_files.items():
                write_file(folder / name, text)
            self.result = result_so_far(self.settings, self.layout, content, split)
            write_json(folder / record.METRICS_FILE, self.result.figures() | content)
        self.result.notes += map(str, self.meter.readings)
        self._last_written = split
        return self.result

    def print_aucs(self, result: Result) -> None:
        """`run` prints once, after its last split, and a sweep prints its own table."""
        if self._last_written == self.prints_after:
            print_result(result, final=self.prints_final_score)

    def provenance(self) -> dict[str, Any]:
        """The settings, code and training clips that the detector's scores follow from."""
        trained, trained_on = self.detector.provenance, self.detector.trained_on
        data = trained.get("data_sha256") or digest(trained_on)
        if not self._model_digest:
            trained_on, data = (
                self.clips["train"].fingerprints,
                self.clips["train"].digest_with_conditions,
            )
        return {
            "layout": self.settings.layout,
            "settings": asdict(self.detector.settings),
            "training_data": {"clips": len(trained_on), "sha256": data},
            "versions": {
                "rotorear": __version__,
                "detector_sha256": trained.get("code_sha256", ""),
                "scoring_sha256": self.workspace.scoring_digest,
                "python": platform.python_version(),
                "torch": torch.__version__,
                "numpy": np.__version__,
            },
        }

    def _seeded(self) -> contextlib.AbstractContextManager[None]:
        return seeded(self.detector.settings.seed, self.device)

    def _decode(self, split: str) -> Clips:
        with self._seeded():
            return self.workspace.clips(self.settings, split, self.detector)

    def _score(self, clips: Clips) -> Scores:
        from rotorear.eval import score  # not at the top, since eval.py may import this module

        with self._seeded():  # which also leaves training's random draws as they were
            return score(self.detector, clips)

    def _train_scores(self) -> dict[str, float]:
        clips = self._decode("train")
        return _by_name(clips, self._score(clips))

    def _eval_auc(self) -> float:
        return self._mean_auc(self._score(self.clips.get("eval") or self.read("eval")))

    def _mean_auc(self, scores: Scores) -> float:
        truth = self.truth["eval"]
        scored = truth.scored(_by_name(self.clips["eval"], scores))
        if truth.missing or (aucs := drone_aucs(scored)).mean is None:
            raise RotorearError(f"The eval AUC is undefined: {truth.missing or aucs.undefined[0]}.")
        return aucs.mean

    def _source(self, split: str, scores: dict[str, float]) -> record.Source:
        clips, truth, config = self.clips[split], self.truth[split], self.detector.settings
        return {
            "model": str(self.settings.model_file.absolute()),
            "model_sha256": self._model_digest,
            "code_sha256": self.workspace.scoring_digest,
            "csv_sha256": hashlib.sha256(format_scores(scores).encode()).hexdigest(),
            "ranking_sha256": record.ranking_digest(scores),
            "clips_sha256": clips.digest,
            "sr": config.sr,
            "window_seconds": config.window_seconds,
            "files_sha256": self.workspace.files(self.settings, split),
            "folder": str(self.layout.place(split).absolute()),
            "labels": truth.table and str(truth.table.absolute()),
            "labels_sha256": record.labels_digest(truth),
            "conditions_sha256": record.conditions_digest(truth),
            "truth_sha256": record.truth_digest(truth),
            "skipped": len(clips.skipped),
            "skipped_clips": [c.name for c in self.layout.clips(split) if c.name not in scores],
            "trained_on": len(find_leaks(self.detector.trained_on, clips)),
        }

    @contextlib.contextmanager
    def _scalar_log(self) -> Iterator[Callable[[str, float, int], None]]:
        settings = self.settings
        if settings.tensorboard is None:
            yield lambda name, value, epoch: None
            return
        import_extra("tensorboard", "tensorboard")
        from torch.utils.tensorboard import SummaryWriter

        name = f"{settings.result_dir.resolve().name} {time.strftime('%Y-%m-%d %H.%M.%S')}"
        with SummaryWriter(str(settings.tensorboard / name), flush_secs=5) as writer:
            yield writer.add_scalar


def _by_name(clips: Clips, scores: Scores) -> dict[str, float]:
    return {clip.name: float(value) for clip, value in zip(clips, scores, strict=True)}


def find_leaks(trained_on: dict[str, str], clips: Clips) -> list[str]:
    """Training clips that are, by their sound, among these clips under another name."""
    by_sound = {fingerprint: name for name, fingerprint in clips.fingerprints.items()}
    return [
        f"{name} is {by_sound[sound]}" for name, sound in trained_on.items() if sound in by_sound
    ]


def refuse_leaks(trained_on: dict[str, str], clips: Clips) -> None:
    if leaks := find_leaks(trained_on, clips):
        raise RotorearError(f"Eval or test clips are among the training clips:{listing(leaks)}")
