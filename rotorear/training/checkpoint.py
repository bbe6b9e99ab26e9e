"""The state from which an interrupted training run goes on."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rotorear.errors import RotorearError
from rotorear.storage.files import prepare_folder
from rotorear.storage.tensorfile import load_tensors, save_tensors

log = logging.getLogger(__name__)

_MAY_CHANGE = ("epochs", "precision", "compile", "eager")
_START_AFRESH = "Train without --resume to start afresh."


@dataclass(frozen=True)
class Checkpoints:
    """Where one network's checkpoint lives, and what must be the same for it to apply."""

    stem: Path
    run: dict[str, Any]
    resume: bool

    @property
    def path(self) -> Path:
        return self.stem.with_name(f"{self.stem.name}.checkpoint")

    def part(self, name: str) -> "Checkpoints":
        """The checkpoints of one of a detector's several networks."""
        return replace(self, stem=self.stem.with_name(f"{self.stem.name}.{name}"))

    def save(self, state: dict[str, Any]) -> None:
        prepare_folder(self.path.parent)
        save_tensors(self.path, {"run": self.run, **state})

    def load(self) -> dict[str, Any] | None:
        if not self.resume:
            return None
        if not self.path.exists():
            log.info("There is no checkpoint at %s: starting from the first epoch.", self.path)
            return None
        state = load_tensors(self.path, _START_AFRESH)
        saved = state.get("run", {})
        if changed := [
            key
            for key, value in self.run.items()
            if key not in _MAY_CHANGE and saved.get(key, value) != value
        ]:
            raise self.mismatch(f"other {', '.join(changed)}")
        return state

    def mismatch(self, what: str) -> RotorearError:
        return RotorearError(f"{self.path} is from a run with {what}. {_START_AFRESH}")
