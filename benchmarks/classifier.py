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
from torch import Tensor

from rotorear.audio import expand
from rotorear.classify.data import decode, stack_windows
from rotorear.classify.features import FLOOR, N_FFT, RATE
from rotorear.classify.model import CHUNK, Model, Probabilities, decide
from rotorear.clips import Clip
from rotorear.config import load_settings
from rotorear.runtime.device import choose_device
from rotorear.runtime.energy import Meter


@torch.no_grad()
def straightforward(model: Model, audio: Tensor, batch: int) -> Probabilities:
    device, dct = model.device, model.features.dct

    def log_mel(bands: int) -> Callable[[Tensor], Tensor]:
        mel = torchaudio.transforms.MelSpectrogram(RATE, N_FFT, n_mels=bands)
        mel.to(device)
        return lambda part: 10 * (mel(part) + FLOOR).log10()

    for_mfcc, for_trees, for_cnn = map(log_mel, (100, 55, 100))
    features, by_cnn = [], []
    for part in audio.split(batch):
        part = part.to(device).float()
        fine, mel = for_mfcc(part).mT, for_trees(part)
        mfcc = (fine @ dct).mT
        deltas = torchaudio.functional.compute_deltas(mel)
        columns = [mfcc.mean(2), mel.mean(2), mfcc.std(2), mel.std(2), deltas.std(2)]
        if model.design.texture:
            columns.append(model.features.texture(fine))
        features.append(torch.cat(columns, dim=1).cpu())
        by_cnn.append(model.cnn(for_cnn(part).mT).softmax(1).cpu())
    return model.blend(model.trees(torch.cat(features)), torch.cat(by_cnn).numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("audio", type=Path, nargs="+", help="not trained on; repeated as needed")
    parser.add_argument("--clips", type=int, default=15000)
    parser.add_argument("--batch", type=int, default=64, help="of the straightforward way")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    settings = load_settings()
    model = Model.load(arguments.model, choose_device(settings))
    windows = stack_windows(
        decode([Clip(str(path), path) for path in expand(arguments.audio)], settings)
    )
    audio = windows[torch.arange(arguments.clips) % len(windows)]
    chunks = audio.split(CHUNK)
    ways: dict[str, Callable[[], Probabilities]] = {
        "straightforward": lambda: straightforward(model, audio, arguments.batch),
        "rotorear": lambda: model.probabilities(chunks, len(audio)),
        "rotorear --fast": lambda: model.probabilities(chunks, len(audio), fast=True),
        "rotorear --no-screen": lambda: model.probabilities(chunks, len(audio), screen=False),
    }
    meter, results = Meter(True), {}
    for name in [*ways] * arguments.repeats:
        with meter.measure(name):
            results[name] = ways[name]()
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
        equal = decide(results[name]) == decide(results["straightforward"])
        same = np.mean(equal[results[name].any(1)])  # silent windows get no label
        print(
            f"| {name} | {seconds:.2f} | {watt_hours:.4f} | {time:.2f} "
            f"| {energy:.2f} | {same:.2%} |"
        )
    print(meter.readings[-1])


if __name__ == "__main__":
    main()
