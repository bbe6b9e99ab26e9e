"""Errors that are the input's fault, and the wording that they share."""

import difflib
import importlib
import sys
from collections.abc import Iterable, Sequence
from typing import Any


class RotorearError(Exception):
    """Bad input. The message names the file or setting, and the cause."""


class UnusableAudioError(RotorearError):
    """A recording that cannot be analysed."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(f"{name}: {reason}")
        self.reason = reason


class UnusableClipsError(RotorearError):
    """A set of clips that has unusable recordings among them."""


def listing(items: Sequence[object], limit: int | None = 10) -> str:
    """Indented lines to end a message with."""
    shown = items[:limit]
    rest = f"\n  and {len(items) - len(shown)} more" if len(shown) < len(items) else ""
    return "".join(f"\n  {item}" for item in shown) + rest


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message if the word looks like a slip for a known one."""
    close = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0.75)
    return f" Did you mean {close[0]!r}?" if close else ""


def import_extra(module: str, extra: str) -> Any:
    """An optional library, or a message that says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = "xgboost-cpu" if module == "xgboost" and sys.platform != "darwin" else module
        raise RotorearError(
            f'This needs {module}. Install it with `pip install ".[{extra}]"` in a checkout of '
            f"rotorear, or with `pip install {package}`."
        ) from error
