"""From the challenge's folders to batches of log-mel spectrograms. Edit it freely.

    data/train/train_A_Back_normal_000000.wav    the split, drone, direction, label and a number
    data/eval/eval_B_Left_anomaly_000029.wav
    data/test/test_C_Front_000079.wav            no label

`LogMel` makes the features, both for training and for scoring. `DroneClips.batches` feeds training
alone, so augmentation goes there. docs/recipes.md has examples of each.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from rotorear.clips import Clips, Condition, read_clips
from rotorear.clips.names import list_split, parse_name
from rotorear.clips.tensors import stack_rows
from rotorear.config import FEATURE_KEYS, load_settings
from rotorear.features.mel import mel_filterbank
from rotorear.runtime.randomness import shuffled


class LogMel(nn.Module):
    """(batch, samples) -> (batch, frames, n_mels) in dB, as the official baseline computes it."""

    window: Tensor
    filterbank: Tensor

    def __init__(
        self, *, sr: int, n_fft: int, win_length: int, hop_length: int, n_mels: int, power: float
    ) -> None:
        super().__init__()
        self.n_fft, self.hop_length, self.power = n_fft, hop_length, power
        self.register_buffer("window", torch.hann_window(win_length), persistent=False)
        self.register_buffer("filterbank", mel_filterbank(sr, n_fft, n_mels), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        stft = torch.stft(
            audio, self.n_fft, self.hop_length, len(self.window), self.window, return_complex=True
        ).mT  # (batch, frames, bins)
        spectrogram: Tensor = (stft.real.square() + stft.imag.square()) ** (self.power / 2)
        mel = spectrogram @ self.filterbank
        return 10 * mel.clamp(min=1e-10).log10()


class Batch(NamedTuple):
    """Several clips, or just one without the first dimension."""

    log_mel: Tensor  # (batch, frames, n_mels)
    drone: Tensor  # (batch,): 0 for A, 1 for B, ...
    direction: Tensor  # (batch,): 0 for Back, 1 for Clockwise, ...
    label: Tensor  # (batch,): 0 for normal, 1 for a fault, -1 if the name does not say


def number_conditions(
    conditions: Sequence[Condition], known: Sequence[Condition]
) -> tuple[Tensor, Tensor]:
    """Number drones and directions by their sorted place among the known ones, or else -1."""

    def number(names: list[str], known_names: set[str]) -> Tensor:
        numbers = {name: place for place, name in enumerate(sorted(known_names))}
        return torch.tensor([numbers.get(name, -1) for name in names])

    return (
        number([c.drone for c in conditions], {c.drone for c in known}),
        number([c.direction for c in conditions], {c.direction for c in known}),
    )


class DroneClips(Dataset[Batch]):
    """Clips whose features are computed once and stay on the device, unless they would crowd it.

    An item is 2 s long, so a longer file gives several. It also works in a plain `DataLoader`.
    """

    def __init__(
        self,
        clips: Clips,
        features: Callable[[Tensor], Tensor],
        device: torch.device,
        known: Sequence[Condition] = (),
    ) -> None:
        self.clips, self.features, self.device = clips, features, device
        if clips.front_end_key is None:
            self.log_mel = stack_rows(clips, device, lambda audio, _: features(audio))
        else:  # the commands compute the features while they decode
            self.log_mel = stack_rows(clips, device)
        names = [parse_name(clip.name) for clip in clips]
        labels = torch.tensor([-1 if not n or n.faulty is None else int(n.faulty) for n in names])
        drone, direction = number_conditions(clips.conditions, known or clips.conditions)
        self.drone, self.direction = (
            drone.to(self.log_mel.device),
            direction.to(self.log_mel.device),
        )
        self.label = labels[clips.owners].to(self.log_mel.device)

    @classmethod
    def from_folder(
        cls, folder: str | Path, *, like: DroneClips | None = None, **settings: object
    ) -> DroneClips:
        """One split, on the CPU. Drones and directions are numbered as in `like`, if given."""
        config = load_settings(**settings)
        features = LogMel(**{key: getattr(config, key) for key in FEATURE_KEYS}).eval()
        clips = read_clips(list_split(Path(folder)), config.sr, skip_bad=config.skip_bad)
        return cls(clips, features, torch.device("cpu"), like.clips.conditions if like else ())

    def audio(self, index: int | Tensor) -> Tensor:
        """(batch, samples): the waveforms. They are large, so they are read only once asked for."""
        return self._audio[torch.as_tensor(index, device=self._audio.device)].to(self.device)

    @cached_property
    def _audio(self) -> Tensor:
        rate, seconds = self.clips.rate, self.clips.window / self.clips.rate
        waveforms = read_clips(list(self.clips), rate, seconds=seconds, lenient=True)
        return stack_rows(waveforms, self.device, label="Audio")

    def __len__(self) -> int:
        return len(self.log_mel)

    def __getitem__(self, index: int | Tensor) -> Batch:
        columns = self.log_mel, self.drone, self.direction, self.label
        return Batch(*(column[index].to(self.device) for column in columns))

    def batches(self, size: int) -> Iterator[Batch]:
        """One epoch of training, shuffled as the official DataLoader shuffles it."""
        for index in shuffled(len(self)).to(self.log_mel.device).split(size):
            batch = self[index]
            # Augment here. For the waveform, take self.audio(index) and apply self.features.
            yield batch
