"""The flat settings of a command: config.yaml, then a user's YAML file, then flags.

A detector and the trainer get only their own small configs, which `Settings.pick` fills.
"""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import yaml

from rotorear.errors import RotorearError, did_you_mean

_IN_WHEEL = Path(__file__).with_name("config.yaml")
DEFAULTS_FILE = _IN_WHEEL if _IN_WHEEL.exists() else Path(__file__).parents[1] / "config.yaml"

FEATURE_KEYS = ("sr", "n_fft", "win_length", "hop_length", "n_mels", "power")
TRAINING_KEYS = ("epochs", "batch_size", "lr", "seed")
PLACE_KEYS = ("data_dir", "manifest", "train_dir", "eval_dir", "test_dir", "test_labels")
WINDOW_SECONDS = 2
ENROLMENT_DETECTOR = "orders"
DEFAULT_FALSE_ALARM_RATE = 0.05
_MAX_YAML_BYTES = 2**16


@dataclass(frozen=True)
class Settings:
    """config.yaml holds each field's default and says what it means."""

    detector: str | type  # a registered name, FILE.py:CLASS or, from the API, the class
    members: tuple[str | type, ...]
    layout: str
    data_dir: Path
    manifest: Path | None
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
    eval_every: int
    device: str
    gpu: int
    precision: str
    compile: bool
    eager: bool
    n_workers: int
    tensorboard: Path | None
    energy: bool
    sr: int
    n_fft: int
    win_length: int
    hop_length: int
    n_mels: int
    power: float
    chosen: frozenset[str]  # the keys that the user set, as opposed to defaults
    # The detector's parameters, still untyped: those given for it, and those that config.yaml
    # gives to whichever detectors have them.
    params: Mapping[str, object] = field(default_factory=dict)
    default_params: Mapping[str, object] = field(default_factory=dict)

    @property
    def model_file(self) -> Path:
        return self.model_dir / self.model_path

    def pick[Config](self, kind: type[Config], **values: object) -> Config:
        """A dataclass with those of these settings and parameters that it has fields for."""
        types, names = get_type_hints(kind), {f.name for f in fields(kind)}  # type: ignore[arg-type]
        parameters = names - KEY_TYPES.keys()
        for key, value in {**self.default_params, **self.params}.items():
            if key in parameters:
                values.setdefault(key, _parse(key, types[key], _text(value), "", any_range=True))
            elif key in KEY_TYPES:
                raise RotorearError(
                    f"{key} is a setting, not a parameter: give it as a key or flag."
                )
            elif (hint := did_you_mean(key, names | KEY_TYPES.keys())) or key in self.params:
                raise RotorearError(
                    f"There is no setting or parameter {key!r}.{hint} The parameters are: "
                    f"{', '.join(sorted(parameters)) or 'none'}."
                )
        return kind(**{key: getattr(self, key) for key in names & KEY_TYPES.keys()} | values)


KEY_TYPES: dict[str, Any] = {
    f.name: f.type for f in fields(Settings) if f.name not in ("chosen", "params", "default_params")
} | {"detector": str}

_RANGES = {
    "epochs": (1, 10**6),
    "batch_size": (1, 10**6),
    "seed": (0, 2**63 - 1),
    "eval_every": (0, 10**6),
    "gpu": (0, 127),
    "n_workers": (0, 1024),
    "sr": (4000, 192000),
    "n_fft": (16, 65536),
    "win_length": (16, 65536),
    "hop_length": (16, 65536),
    "n_mels": (1, 1024),
}
_CHOICES = {
    "layout": ("icsv31|dcase|manifest", "icsv31, dcase or manifest"),
    "detector": (r"[\w-]+", "a name, or FILE.py:CLASS"),
    "device": (r"auto|cpu|cuda(:\d{1,2})?", "auto, cpu, cuda or cuda:N"),
    "precision": ("auto|fp32|bf16", "auto, fp32 or bf16"),
}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def load_settings(
    config: Path | str | None = None,
    defaults: Mapping[str, object] | None = None,
    /,
    **overrides: object,
) -> Settings:
    """config.yaml, overridden by a command's own defaults, a YAML file, and then keywords."""
    shipped = _read_yaml(DEFAULTS_FILE) | _parse_all(defaults or {}, "")
    from_file, given = _read_yaml(Path(config)) if config else {}, _parse_all(overrides, "")
    default_params, params = shipped.pop("params", {}), from_file.pop("params", {})
    if missing := sorted(KEY_TYPES.keys() - shipped.keys()):
        raise RotorearError(f"{DEFAULTS_FILE} has lost its default for {', '.join(missing)}.")
    if len({layer["detector"] for layer in (from_file, given) if "detector" in layer}) > 1:
        default_params, params = default_params | params, {}  # they were for the file's detector
    params |= given.pop("params", {})
    # A copy of config.yaml, or the official param.yaml, repeats the default paths, choosing none.
    places = (*PLACE_KEYS, "layout")
    usual = {key: (shipped[key], _expand_path(shipped[key], shipped)) for key in places}
    chosen = {key for key, value in from_file.items() if value not in usual.get(key, ())}
    chosen |= given.keys()
    values = shipped | from_file | given
    if values["manifest"] and "layout" not in chosen:
        values["layout"] = "manifest"
    values = {key: _expand_path(value, values) for key, value in values.items()}
    return Settings(
        **values, chosen=frozenset(chosen), params=params, default_params=default_params
    )


def _expand_path(value: object, values: Mapping[str, Any]) -> Any:
    """A path with its {name}, {data_dir} and ~ written out. Any other value as it is."""
    if not isinstance(value, Path):
        return value
    name = "baseline" if (detector := short_name(values["detector"])) == "wavenet" else detector
    text = str(value).replace("{data_dir}", str(values["data_dir"])).replace("{name}", name)
    return Path(os.path.expanduser(text))


def from_keywords(keywords: Mapping[str, object]) -> Settings:
    """Settings by their keys, and the detector's parameters by theirs."""
    params = {key: value for key, value in keywords.items() if key not in KEY_TYPES}
    return load_settings(**{key: keywords[key] for key in keywords.keys() - params}, params=params)


def short_name(detector: str | type) -> str:
    """A detector's registered name, or its class's."""
    return detector.__name__ if isinstance(detector, type) else detector.rpartition(":")[2]


def descriptions() -> dict[str, str]:
    """Each key's comment and default in config.yaml, for --help."""
    lines = re.findall(r"^(\w+):(.*?) +# (.*)$", DEFAULTS_FILE.read_text("utf-8-sig"), re.MULTILINE)
    return {key: f"{text} [{value.strip()}]" if value else text for key, value, text in lines}


def _read_yaml(path: Path) -> dict[str, Any]:
    # Values stay text until their key's type is known: YAML's own guesses make 1e-3 a string
    # and a folder called 2025 a number.
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_YAML_BYTES + 1)
        if len(content) > _MAX_YAML_BYTES:
            raise RotorearError(
                f"{path} is past the limit of {_MAX_YAML_BYTES >> 10} kB for settings."
            )
        root = yaml.compose(content, yaml.BaseLoader)
    except OSError as error:
        raise RotorearError(f"Cannot read {path}: {error.strerror}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise RotorearError(f"{path} is not valid YAML: {error}") from error
    if root is None:
        return {}
    return _parse_all(_texts(root, path), f"{path}: ")


def _texts(node: yaml.Node, path: Path) -> dict[str, object]:
    if not isinstance(node, yaml.MappingNode):
        raise RotorearError(f"{path} must hold lines of the form `key: value`.")
    texts: dict[str, object] = {}
    for key, value in node.value:
        where = f"{path}, line {key.start_mark.line + 1}"
        if isinstance(key, yaml.ScalarNode) and key.value in texts:
            raise RotorearError(f"{where}: {key.value} is set twice.")
        if key.value == "params":
            texts["params"] = _texts(value, path) if value.value else {}
        elif isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode):
            texts[key.value] = None if value.value in ("~", "null") else value.value
        else:
            raise RotorearError(f"{where}: {key.value} takes one plain value.")
    return texts


def _parse_all(raw: Mapping[str, object], where: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in raw.items():
        if key == "params" or (key == "detector" and isinstance(value, type)):
            values[key] = value
        elif key == "members":  # paths may hold spaces, so commas separate them
            listed = value if isinstance(value, tuple | list) else _text(value).split(",")
            values[key] = tuple(m if isinstance(m, type) else m.strip() for m in listed if m)
        elif key in KEY_TYPES:
            values[key] = _parse(key, KEY_TYPES[key], _text(value), where)
        else:
            raise RotorearError(
                f"{where}there is no setting {key!r}.{did_you_mean(key, KEY_TYPES)} "
                "A detector's own parameters go under `params:`."
            )
    return values


def _text(value: object) -> str:
    if isinstance(value, tuple | list):
        return " ".join(map(str, value))
    return "" if value is None else str(value).strip()


def _parse(key: str, kind: Any, text: str, where: str, *, any_range: bool = False) -> object:
    """`any_range` is for a detector's parameters, whose ranges its own config class checks."""

    def require(wanted: str, convert: Callable[[str], Any], valid: Callable[[Any], object]) -> Any:
        try:
            if valid(value := convert(text)):
                return value
        except ValueError, KeyError:
            pass
        raise RotorearError(f"{where}{key} must be {wanted}, not {text!r}.")

    if get_origin(kind) is tuple:
        return tuple(_parse(key, get_args(kind)[0], w, where, any_range=True) for w in text.split())
    if get_origin(kind) is Literal:
        choices = {str(choice): choice for choice in get_args(kind)}
        return require(" or ".join(choices), choices.__getitem__, lambda _: True)
    if type(None) in get_args(kind):
        if not text or (any_range and text.lower() == "none"):
            return None
        inner = next(option for option in get_args(kind) if option is not type(None))
        return _parse(key, inner, text, where, any_range=any_range)
    if kind is bool:
        return require("true or false", lambda word: _BOOLEANS[word.lower()], lambda _: True)
    if any_range and kind in (int, float):
        return require("a whole number" if kind is int else "a number", kind, math.isfinite)
    if kind is int:
        low, high = _RANGES[key]
        return require(f"a whole number from {low} to {high}", int, lambda n: low <= n <= high)
    if kind is float:
        return require("a number above 0", float, lambda x: 0 < x < math.inf)
    if kind is Path:
        return require("a path", Path, lambda _: text)
    if key in _CHOICES and not (key == "detector" and re.fullmatch(r".+\.py:\w+", text)):
        pattern, wanted = _CHOICES[key]
        return require(wanted, str.lower, re.compile(pattern).fullmatch)
    return require("text", str, lambda _: kind is str)
