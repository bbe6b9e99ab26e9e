"""Typed settings: config.yaml, then a user's YAML file, then flags."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import yaml

from rotorear.errors import RotorearError, nearest

_IN_WHEEL = Path(__file__).with_name("config.yaml")
DEFAULTS_FILE = _IN_WHEEL if _IN_WHEEL.exists() else Path(__file__).parents[1] / "config.yaml"

FEATURE_KEYS = ("sr", "n_fft", "win_length", "hop_length", "n_mels", "power")
TRAINING_KEYS = ("epochs", "batch_size", "lr", "seed")
WINDOW_SECONDS = 2
ENROLMENT_DETECTOR = "spectral"
DEFAULT_FALSE_ALARM_RATE = 0.05


@dataclass(frozen=True)
class Settings:
    """config.yaml holds each field's default and says what it means."""

    detector: str
    train_dir: Path
    eval_dir: Path
    test_dir: Path
    test_labels: Path | None
    skip_bad: bool
    result_dir: Path
    model_dir: Path
    model_path: Path
    epochs: int
    batch_size: int
    lr: float
    seed: int
    resume: bool
    device: str
    gpu: int
    precision: str
    compile: bool
    n_workers: int
    energy: bool
    sr: int
    n_fft: int
    win_length: int
    hop_length: int
    n_mels: int
    power: float
    chosen: frozenset[str]  # the keys that the user set, as opposed to defaults

    @property
    def model_file(self) -> Path:
        return self.model_dir / self.model_path

    @property
    def window(self) -> int:
        """Samples in the stretch of audio that a detector scores at once."""
        return WINDOW_SECONDS * self.sr

    def folder(self, split: str) -> Path:
        return {"train": self.train_dir, "eval": self.eval_dir, "test": self.test_dir}[split]


KEY_TYPES: dict[str, Any] = {f.name: f.type for f in fields(Settings) if f.name != "chosen"}

_RANGES = {
    "epochs": (1, 10**6),
    "batch_size": (1, 10**6),
    "seed": (0, 2**63 - 1),
    "gpu": (0, 127),
    "n_workers": (0, 1024),
    "sr": (4000, 192000),
    "n_fft": (16, 65536),
    "win_length": (16, 65536),
    "hop_length": (16, 65536),
    "n_mels": (1, 1024),
}
_CHOICES = {
    "device": (r"auto|cpu|cuda(:\d{1,2})?", "auto, cpu, cuda or cuda:N"),
    "precision": ("auto|fp32|bf16", "auto, fp32 or bf16"),
}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def load_settings(
    config: Path | str | None = None,
    defaults: Mapping[str, object] | None = None,
    /,
    **overrides: object,
) -> Settings:
    """config.yaml, overridden by a command's own defaults, a YAML file, and then keywords."""
    chosen = _read_yaml(Path(config)) if config else {}
    chosen |= _parse_all(overrides, "")
    values = _read_yaml(DEFAULTS_FILE) | _parse_all(defaults or {}, "") | chosen
    if missing := sorted(KEY_TYPES.keys() - values.keys()):
        raise RotorearError(f"{DEFAULTS_FILE} has lost its default for {', '.join(missing)}.")
    name = "baseline" if values["detector"] == "wavenet" else values["detector"]
    for key, value in values.items():
        if isinstance(value, Path):
            values[key] = Path(os.path.expanduser(str(value).replace("{name}", name)))
    return Settings(**values, chosen=frozenset(chosen))


def descriptions() -> dict[str, str]:
    """Each key's comment and default in config.yaml, for --help."""
    lines = re.findall(r"^(\w+):(.*?) +# (.*)$", DEFAULTS_FILE.read_text("utf-8-sig"), re.MULTILINE)
    return {key: f"{text} [{value.strip()}]" if value else text for key, value, text in lines}


def _read_yaml(path: Path) -> dict[str, Any]:
    # Values stay text until their key's type is known: YAML's own guesses make 1e-3 a string
    # and a folder called 2025 a number.
    try:
        root = yaml.compose(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise RotorearError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise RotorearError(f"{path} is not valid YAML: {error}") from error
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise RotorearError(f"{path} must hold lines of the form `key: value`.")
    texts = {}
    for key, value in root.value:
        where = f"{path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode) or not isinstance(value, yaml.ScalarNode):
            raise RotorearError(f"{where}: {key.value} takes one plain value.")
        if key.value in texts:
            raise RotorearError(f"{where}: {key.value} is set twice.")
        texts[key.value] = None if value.value in ("~", "null") else value.value
    return _parse_all(texts, f"{path}: ")


def _parse_all(raw: Mapping[str, object], where: str) -> dict[str, Any]:
    values = {}
    for key, value in raw.items():
        if key not in KEY_TYPES:
            raise RotorearError(
                f"{where}there is no setting {key!r}. Did you mean {nearest(key, KEY_TYPES)!r}?"
            )
        text = "" if value is None else str(value).strip()
        values[key] = _parse(key, text, where)
    return values


def _parse(key: str, text: str, where: str) -> object:
    def require(wanted: str, convert: Callable[[str], Any], valid: Callable[[Any], object]) -> Any:
        try:
            if valid(value := convert(text)):
                return value
        except (ValueError, KeyError):
            pass
        raise RotorearError(f"{where}{key} must be {wanted}, not {text!r}.")

    kind = KEY_TYPES[key]
    if kind is bool:
        return require("true or false", lambda word: _TRUTH[word.lower()], lambda _: True)
    if kind is int:
        low, high = _RANGES[key]
        return require(f"a whole number from {low} to {high}", int, lambda n: low <= n <= high)
    if kind is float:
        return require("a number above 0", float, lambda x: 0 < x < math.inf)
    if kind is str:
        pattern, wanted = _CHOICES.get(key, (r"[\w-]+", "a name"))
        return require(wanted, str.lower, re.compile(pattern).fullmatch)
    return require("a path", Path, lambda _: text) if text or kind is Path else None
