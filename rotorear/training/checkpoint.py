"""The state from which an interrupted training run goes on."""

import glob
import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils._pytree import tree_map_only

from rotorear.errors import RotorearError
from rotorear.storage.files import next_free, prepare_folder
from rotorear.storage.tensorfile import load_tensors, save_tensors

log = logging.getLogger(__name__)

_MAY_CHANGE = ("epochs", "precision", "compile", "eager")
_START_AFRESH = "Train without --resume to start afresh."


class OtherRunError(RotorearError):
    """A checkpoint that this run cannot go on from."""


@dataclass
class Checkpoints:
    """What a command lends to training: a place for a network's checkpoints, and its logs."""

    model_file: Path
    resume: bool = False
    identity: dict[str, Any] = field(default_factory=dict)  # must match, for a checkpoint to apply
    log_scalar: Callable[[str, float, int], None] = lambda name, value, epoch: None
    eval_auc: Callable[[], float] | None = None
    eval_every: int = 0
    similar_runs: int = 1  # in a sweep, the runs that can share one compilation
    name: str = ""  # of one of a detector's several networks
    _is_ours: bool = field(default=False, init=False)  # whether the file at `path` is of this run

    @property
    def path(self) -> Path:
        stem = ".".join(filter(None, [self.model_file.stem, self.name]))
        return self.model_file.parent / "checkpoints" / f"{stem}.checkpoint"

    def part(self, name: str) -> Checkpoints:
        """The checkpoints of one of a detector's several networks."""
        return replace(self, name=".".join(filter(None, [self.name, name])), similar_runs=1)

    def save(self, state: dict[str, Any]) -> None:
        prepare_folder(self.path.parent)
        if not self._is_ours and self._is_of_interrupted_run():
            kept = self.path.rename(next_free(self.path))
            log.info("An interrupted run is kept as %s; --resume with its settings finds it.", kept)
        # A schedule written in NumPy leaves its scalars in the optimiser; torch.load refuses those.
        state = tree_map_only(np.generic, lambda scalar: scalar.item(), state)
        save_tensors(self.path, {"run": self.identity, **state})
        self._is_ours = True

    def load(self) -> dict[str, Any] | None:
        """The latest checkpoint of this code, settings and clips, if the run is to be resumed."""
        if not self.resume:
            return None
        kept = self.path.parent.glob(f"{glob.escape(self.path.stem)}.[0-9]*.checkpoint")
        newest_first = sorted(kept, key=lambda path: path.stat().st_mtime_ns, reverse=True)
        refusal = None
        for path in filter(Path.exists, [self.path, *newest_first]):
            state = load_tensors(path, _START_AFRESH)
            saved = state.get("run", {})
            changed = [key for key, value in self.identity.items() if saved.get(key) != value]
            if not (changed := [key for key in changed if key not in _MAY_CHANGE]):
                self._is_ours = path == self.path
                return state
            refusal = refusal or self.mismatch(f"other {', '.join(changed)}")
        # An ensemble's later networks may not have begun when it was interrupted.
        if refusal and (not self.name or self._is_of_interrupted_run()):
            raise refusal
        log.info("There is no checkpoint at %s: starting from the first epoch.", self.path)
        return None

    def mismatch(self, what: str) -> RotorearError:
        return OtherRunError(f"{self.path} is from a run with {what}. {_START_AFRESH}")

    def _is_of_interrupted_run(self) -> bool:
        """A run that finishes writes its model after its last checkpoint."""
        finished = self.model_file.stat().st_mtime_ns if self.model_file.exists() else 0
        return self.path.exists() and self.path.stat().st_mtime_ns > finished
