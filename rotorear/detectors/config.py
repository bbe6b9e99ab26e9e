"""What a detector is configured with. All of it is saved with the model."""

from dataclasses import dataclass

from rotorear.config import WINDOW_SECONDS
from rotorear.errors import RotorearError
from rotorear.training import TrainingConfig

OFFICIAL_SIZES = {"blocks": 3, "widen": 4, "kernel": 3}  # of the official network


@dataclass(frozen=True, kw_only=True)
class DetectorConfig(TrainingConfig):
    """Fields named as in config.yaml come from there. Any other is a parameter, with a default."""

    detector: str
    sr: int
    window_seconds: float = WINDOW_SECONDS

    def __post_init__(self) -> None:
        self.require(0.1, 60, "window_seconds")

    @property
    def window(self) -> int:
        """Samples in the stretch of audio that is scored at once."""
        return round(self.window_seconds * self.sr)

    def require(self, low: float, high: float, *names: str) -> None:
        for name in names:
            if not low <= (value := getattr(self, name)) <= high:
                raise RotorearError(f"{name} must lie between {low:g} and {high:g}, not {value}.")


@dataclass(frozen=True, kw_only=True)
class MelConfig(DetectorConfig):
    """With the rest of the arguments of `LogMel`."""

    n_fft: int
    win_length: int
    hop_length: int
    n_mels: int
    power: float
