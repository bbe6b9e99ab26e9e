"""Flags generated from the typed settings."""

import argparse
import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from rotorear.config import KEY_TYPES, Settings, descriptions, load_settings
from rotorear.detectors import REGISTRY

_help = functools.cache(descriptions)


def add_commands(
    parser: argparse.ArgumentParser,
    commands: Mapping[str, Callable[[argparse.ArgumentParser], None]],
) -> None:
    """Each function is given its command's parser to fill, and its docstring is the help."""
    parser.suggest_on_error = True
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, define in commands.items():
        define(choices.add_parser(name, help=define.__doc__, description=define.__doc__))


class _Once(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, given: Any, value: Any, *_: Any) -> None:
        if getattr(given, self.dest) is not None:
            raise argparse.ArgumentError(self, "is given twice, and one command takes one model")
        setattr(given, self.dest, value)


def add_model(parser: argparse.ArgumentParser, text: str, *, required: bool = True) -> None:
    options: dict[str, Any] = {"type": Path, "action": _Once, "required": required}
    parser.add_argument("--model", metavar="FILE", help=text, **options)


def add_recordings_and_model(parser: argparse.ArgumentParser, model_help: str) -> None:
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="files or folders")
    add_model(parser, model_help)


def assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError("must be KEY=VALUE")
    return key.strip().replace("-", "_"), value


def add_settings(
    parser: argparse.ArgumentParser, keys: Iterable[str] = KEY_TYPES, **defaults: object
) -> None:
    """Add flags for these settings. `defaults` take the place of config.yaml's for this command."""
    parser.set_defaults(command_defaults=defaults)
    group = parser.add_argument_group("settings (defaults in brackets, from config.yaml)")
    group.add_argument("--config", metavar="FILE", help="a YAML file that overrides some defaults")
    for key in keys:
        flag, text = f"--{key.replace('_', '-')}", _help().get(key, "").replace("%", "%%")
        if key in defaults:
            text = f"{text.rpartition(' [')[0]} [{defaults[key]}]"
        if key == "detector":
            text = f"{', '.join(REGISTRY)}: {text}"
            group.add_argument(
                "--param",
                dest="params",
                metavar="KEY=VALUE",
                type=assignment,
                action="append",
                help="one of the detector's own parameters, such as blocks=4",
            )
        if KEY_TYPES[key] is bool:
            group.add_argument(flag, action="store_true", default=argparse.SUPPRESS, help=text)
        else:
            metavar = {int: "N", float: "X", str: "NAME"}.get(KEY_TYPES[key], "PATH")
            group.add_argument(flag, metavar=metavar, default=argparse.SUPPRESS, help=text)


def given_settings(arguments: argparse.Namespace) -> dict[str, object]:
    given = {key: value for key, value in vars(arguments).items() if key in KEY_TYPES}
    return given | {"params": dict(vars(arguments).get("params") or ())}


def settings_from(arguments: argparse.Namespace, **fixed: object) -> Settings:
    given = given_settings(arguments) | fixed
    return load_settings(arguments.config, arguments.command_defaults, **given)
