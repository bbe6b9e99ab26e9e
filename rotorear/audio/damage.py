"""The part of a recording that gave no sound."""

import math
from dataclasses import dataclass, field


@dataclass
class Damage:
    """Filled in while a recording is read. As text, it follows the recording's name."""

    decoded: float = 0.0  # the seconds that have been read so far
    late_start: float = 0.0  # the seconds of a video before its sound starts, which are no loss
    gaps: list[tuple[float, float]] = field(default_factory=list)  # start and length, in seconds
    missing: float | None = None  # the seconds cut off the end
    unread: str = ""  # describes a track, or a rest of unknown length, that was not read

    @property
    def lost(self) -> float:
        """In seconds, and infinite if a part of unknown length was not read."""
        measured = sum(length for _, length in self.gaps) + (self.missing or 0)
        return math.inf if self.unread else measured

    def __bool__(self) -> bool:
        return bool(str(self))

    def __str__(self) -> str:
        phrases = []
        if self.gaps:
            places = "at" if len(self.gaps) == 1 else f"in {len(self.gaps)} places, the first at"
            lost = max(0.1, sum(length for _, length in self.gaps))
            phrases.append(f"is damaged: {lost:.1f} s are lost {places} {self.gaps[0][0]:.1f} s")
        if self.missing is not None:
            amount = f": {self.missing:.1f} s are missing" if self.missing >= 0.05 else ""
            phrases.append(f"is cut short{amount}")
        return ", and ".join(filter(None, [*phrases, self.unread]))
