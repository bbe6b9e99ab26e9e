"""How a data set says what its splits, groups and labels are. Nothing below this knows."""

from rotorear.challenge.layouts.base import LabelledClip, Layout
from rotorear.challenge.layouts.dcase import Dcase
from rotorear.challenge.layouts.icsv31 import Icsv31
from rotorear.challenge.layouts.manifest import Manifest
from rotorear.config import Settings

__all__ = ["LAYOUTS", "LabelledClip", "Layout", "layout_for"]

LAYOUTS: dict[str, type[Layout]] = {"icsv31": Icsv31, "dcase": Dcase, "manifest": Manifest}


def layout_for(settings: Settings) -> Layout:
    return LAYOUTS[settings.layout](settings)
