"""Putting to use the seconds that importing PyTorch takes."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rotorear.config import Settings

if TYPE_CHECKING:
    from rotorear.challenge.workspace import Workspace


def head_start(settings: Settings, splits: Sequence[str]) -> "Workspace":
    """A workspace that is already decoding these splits."""
    from rotorear.challenge.workspace import Workspace

    workspace = Workspace()
    if sys.platform == "linux" and "torch" not in sys.modules:  # else forking is not safe
        workspace.read_ahead(settings, splits)
    return workspace
