"""Time and energy of a trained classifier, beside a straightforward batched use of the same design.

The straightforward way has torchaudio compute each feature from the audio, in batches, and runs
both members on every clip. All ways use the same model and the same windows, held in memory.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchaudio
from numpy.typing import NDArray
from torch import Tensor

from rotorear.audio import expand
from rotorear.classify import spectra
from rotorear.classify.classifier import CHUNK, Classifier, decode, stack_windows
from rotorear.clips import Clip
from rotorear.config import load_settings
from rotorear.runtime.device import choose_device
from rotorear.runtime.energy import Meter


@torch.no_grad()
def straightforward(model: Classifier, audio: Tensor, batch: int) -> NDArray[np.float32]:
    device = model.spectra.window.device

    def log_mel(bands: int) -> Callable[[Tensor], Tensor]:
        mel = torchaudio.transforms.MelSpectrogram(spectra.RATE, spectra.N_FFT, n_mels=bands)
        mel.to(device)
        return lambda part: 10 * (mel(part) + spectra.FLOOR).log10()

    for_mfcc, for_trees, for_cnn = map(log_mel, (100, 55, 100))
    features, by_cnn = [], []
    for part in audio.split(batch):
        part = part.to(device).float()
        mfcc, mel = (for_mfcc(part).mT @ model.spectra.cosines).mT, for_trees(part)
        deltas = torchaudio.functional.compute_deltas(mel)
        columns = [mfcc.mean(2), mel.mean(2), mfcc.std(2), mel.std(2), deltas.std(2)]
        features.append(torch.cat(columns, dim=1).cpu())
        by_cnn.append(model.cnn(for_cnn(part).mT).sigmoid().cpu())
    by_trees = model.booster.inplace_predict(torch.cat(features).numpy())
    return np.asarray((by_trees + torch.cat(by_cnn).numpy()) / 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("audio", type=Path, nargs="+", help="not trained on; repeated as needed")
    parser.add_argument("--clips", type=int, default=15000)
    parser.add_argument("--batch", type=int, default=64, help="of the straightforward way")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    settings = load_settings()
    model = Classifier.load(arguments.model, choose_device(settings))
    windows = stack_windows(
        decode([Clip(str(path), path) for path in expand(arguments.audio)], settings)
    )
    audio = windows[torch.arange(arguments.clips) % len(windows)]
    ways: dict[str, Callable[[], NDArray[np.float32]]] = {
        "straightforward": lambda: straightforward(model, audio, arguments.batch),
        "rotorear": lambda: model.probabilities(audio.split(CHUNK))["both"],
        "rotorear --fast": lambda: model.probabilities(audio.split(CHUNK), fast=True)["both"],
    }
    meter, found = Meter(True), {}
    for name in [*ways] * arguments.repeats:
        with meter.measure(name):
            found[name] = ways[name]()
    print("| way | seconds | Wh | share of time | share of energy | same labels |")
    print("|---|---|---|---|---|---|")
    medians = {
        name: np.median(
            [(r.seconds, r.watt_hours) for r in meter.readings if r.work == name], axis=0
        )
        for name in ways
    }
    for name, (seconds, watt_hours) in medians.items():
        time, energy = medians[name] / medians["straightforward"]
        same = np.mean((found[name] >= 0.5) == (found["straightforward"] >= 0.5))
        print(
            f"| {name} | {seconds:.2f} | {watt_hours:.4f} | {time:.2f} "
            f"| {energy:.2f} | {same:.2%} |"
        )
    print(meter.readings[-1])


if __name__ == "__main__":
    main()
