"""What a recording has lost."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Gap(NamedTuple):
    """A stretch that could not be decoded. The sound on either side of it is spliced together."""

    at: float  # the seconds decoded before it
    seconds: float


@dataclass
class Damage:
    """Filled in while a recording is read. As text, it follows the recording's name."""

    gaps: list[Gap] = field(default_factory=list)
    cut_short: bool = False
    missing: float = 0.0  # the seconds that were cut off, where a header tells

    @property
    def lost(self) -> float:
        return sum(gap.seconds for gap in self.gaps) + self.missing

    def __bool__(self) -> bool:
        return bool(self.gaps) or self.cut_short

    def __str__(self) -> str:
        phrases = []
        if self.gaps:
            places = "at" if len(self.gaps) == 1 else f"in {len(self.gaps)} places, the first at"
            lost = _seconds(self.lost - self.missing)
            phrases.append(f"is damaged: {lost} are lost {places} {self.gaps[0].at:.1f} s")
        if self.cut_short:
            missing = f": {_seconds(self.missing)} are missing" if self.missing else ""
            phrases.append(f"is cut short{missing}")
        return ", and ".join(phrases)


def _seconds(value: float) -> str:
    return f"{value:.1f} s" if value >= 0.1 else f"{value:.1g} s"
