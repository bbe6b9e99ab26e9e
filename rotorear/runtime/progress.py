"""Progress bars, in one style."""

import logging
import sys
from typing import NoReturn

from tqdm import tqdm


def progress(label: str, total: float | None, unit: str) -> tqdm[NoReturn]:
    """A bar on stderr that appears only once the work has proved long.

    It follows the `rotorear` logger: silent in a program until that is set to INFO.
    """
    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        delay=1,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        dynamic_ncols=True,
        disable=not logging.getLogger("rotorear").isEnabledFor(logging.INFO),
    )
