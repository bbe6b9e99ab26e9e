"""Declaring a command and its flags. Those of the settings are generated from their types."""

import argparse
import functools
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from rotorear.config import KEY_TYPES, Settings, descriptions, load_settings
from rotorear.detectors import REGISTRY

Action = Callable[[Namespace], int | None]  # returns the exit code, if that may be other than 0
Flags = Callable[[ArgumentParser], object]  # adds some flags to a parser

_help = functools.cache(descriptions)


def command(*flags: Flags, epilog: str | None = None) -> Callable[[Action], Flags]:
    """Make a function the action of a command that has these flags. Its docstring is the help."""

    def decorate(action: Action) -> Flags:
        def define(parser: ArgumentParser) -> None:
            parser.epilog = epilog
            parser.set_defaults(action=action)
            for add in flags:
                add(parser)

        define.__doc__ = action.__doc__
        return define

    return decorate


def add_commands(parser: ArgumentParser, commands: Mapping[str, Flags]) -> None:
    parser.suggest_on_error = True
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, define in commands.items():
        define(choices.add_parser(name, help=define.__doc__, description=define.__doc__))


def flag(name: str, metavar: str, kind: Callable[[str], object], text: str, **more: Any) -> Flags:
    return lambda parser: parser.add_argument(name, metavar=metavar, type=kind, help=text, **more)


def switch(name: str, text: str) -> Flags:
    return lambda parser: parser.add_argument(name, action="store_true", help=text)


class _Once(argparse.Action):
    def __call__(self, parser: ArgumentParser, given: Any, value: Any, *_: Any) -> None:
        if getattr(given, self.dest) is not None:
            raise argparse.ArgumentError(self, "is given twice, and one command takes one model")
        setattr(given, self.dest, value)


def model_flag(text: str, *, required: bool = True) -> Flags:
    return flag("--model", "FILE", Path, text, action=_Once, required=required)


RECORDINGS = flag("paths", "PATH", Path, "files or folders", nargs="+")


def assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError("must be KEY=VALUE")
    return key.strip().replace("-", "_"), value


def setting_flags(*keys: str, **defaults: object) -> Flags:
    """Flags for these settings. `defaults` take the place of config.yaml's for this command."""
    return functools.partial(_add_settings, keys, defaults)


def _add_settings(keys: Iterable[str], defaults: dict[str, object], parser: ArgumentParser) -> None:
    parser.set_defaults(command_defaults=defaults)
    group = parser.add_argument_group("settings (defaults in brackets, from config.yaml)")
    group.add_argument("--config", metavar="FILE", help="a YAML file that overrides some defaults")
    for key in keys:
        name, text = f"--{key.replace('_', '-')}", _help().get(key, "").replace("%", "%%")
        if key in defaults:
            text = f"{text.rpartition(' [')[0]} [{defaults[key]}]"
        if key == "detector":
            text = f"{', '.join(REGISTRY)}: {text}"
            group.add_argument(
                "--param",
                metavar="KEY=VALUE",
                type=assignment,
                action="append",
                help="one of the detector's own parameters, such as blocks=4",
            )
        if KEY_TYPES[key] is bool:
            group.add_argument(name, action="store_true", default=argparse.SUPPRESS, help=text)
        else:
            metavar = {int: "N", float: "X", str: "NAME"}.get(KEY_TYPES[key], "PATH")
            group.add_argument(name, metavar=metavar, default=argparse.SUPPRESS, help=text)


def given_settings(arguments: Namespace) -> dict[str, object]:
    given = {key: value for key, value in vars(arguments).items() if key in KEY_TYPES}
    return given | {"params": dict(vars(arguments).get("param") or ())}


def settings_from(arguments: Namespace, **fixed: object) -> Settings:
    """Call it before any slow import, so that a mistyped value is refused at once."""
    given = given_settings(arguments) | fixed
    return load_settings(arguments.config, arguments.command_defaults, **given)
