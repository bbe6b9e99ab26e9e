"""Build a data set in the challenge's layout from real flights and real background noise.

It follows the challenge's recipe (2 s, 16 kHz, noise mixed at a random SNR) and its file quirks
(train is 24-bit WAV, eval and test are FLAC named .wav). No flight and no second of noise is shared
between train and the other splits. Every clip gets a random level, because loudness alone gives the
cut propellers away in the source recordings. docs/benchmarks.md says which recordings it needs.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

RATE = 16000
CLIP = 2 * RATE
DRONE = "X"
SNR_DB = {"quiet": (10, 15), "challenge": (-5, 5), "harsh": (-15, -5)}
CLIPS = {"train": 1800, "eval": 600, "test": 800}
TRAIN_SHARE_OF_NOISE = 0.6

Audio = NDArray[np.float64]


def unit_excerpt(audio: Audio, rng: np.random.Generator, length: int = CLIP) -> Audio:
    clip = audio[rng.integers(len(audio) - length) :][:length]
    return np.asarray((clip - clip.mean()) / (clip.std() + 1e-9))


def flights_for(split: str, recordings: Path, deal: int = 0) -> list[dict[str, str]]:
    """Deal 0 is the table's own. In any other, each mission's healthy flights swap splits."""
    with open(recordings / "flights.csv") as file:
        flights = list(csv.DictReader(file))
    if deal:
        rng = np.random.default_rng(deal)
        for mission in sorted({row["mission"] for row in flights}):
            healthy = [row for row in flights if (row["mission"], row["fault"]) == (mission, "N")]
            splits = rng.permutation([row["split"] for row in healthy])
            for row, dealt in zip(healthy, splits, strict=True):
                row["split"] = dealt
    return [row for row in flights if row["split"] == split]


def noise_for(split: str, recordings: Path) -> list[Audio]:
    tracks = [soundfile.read(path)[0] for path in sorted((recordings / "noise").iterdir())]
    parts = [np.split(track, [int(len(track) * TRAIN_SHARE_OF_NOISE)]) for track in tracks]
    return [first if split == "train" else rest for first, rest in parts]


def write_split(
    folder: Path,
    count: int,
    recordings: Path,
    noise_level: str,
    deal: int,
    rng: np.random.Generator,
) -> list[list[str]]:
    split = folder.name
    flights, noise = flights_for(split, recordings, deal), noise_for(split, recordings)
    audio = {row["file"]: soundfile.read(recordings / "audio" / row["file"])[0] for row in flights}
    healthy = [row for row in flights if row["fault"] == "N"]
    faulty = [row for row in flights if row["fault"] != "N"]
    folder.mkdir(parents=True)
    counts: Counter[str] = Counter()
    labels = []
    for _ in range(count):
        label = "anomaly" if faulty and rng.random() < 0.5 else "normal"
        mission = healthy[rng.integers(len(healthy))]["mission"]
        pool = [r for r in (faulty if label == "anomaly" else healthy) if r["mission"] == mission]
        flight = pool[rng.integers(len(pool))]
        background = unit_excerpt(noise[rng.integers(len(noise))], rng)
        snr = rng.uniform(*SNR_DB[noise_level])
        mix = unit_excerpt(audio[flight["file"]], rng) + background * 10 ** (-snr / 20)
        mix *= 0.02 * 10 ** (rng.uniform(-3, 3) / 20) / mix.std()
        prefix = f"{split}_{DRONE}_{mission}" + ("" if split == "test" else f"_{label}")
        name = f"{prefix}_{counts[prefix]:06d}.wav"
        counts[prefix] += 1
        container = "WAV" if split == "train" else "FLAC"
        soundfile.write(folder / name, mix.clip(-1, 1), RATE, "PCM_24", format=container)
        labels.append([name, label, flight["fault"], flight["file"]])
    return sorted(labels)


def mix_flights(
    recordings: Path,
    out: Path,
    *,
    noise: str = "challenge",
    deal: int = 0,
    scale: float = 1.0,
    seed: int = 0,
) -> None:
    rng = np.random.default_rng(seed)
    labels = {
        split: write_split(out / split, int(count * scale), recordings, noise, deal, rng)
        for split, count in CLIPS.items()
    }
    with open(out / "test_labels_sorted.csv", "w", newline="") as file:
        header = ["file_name", "label", "fault_type", "orig_file_name"]
        csv.writer(file, lineterminator="\n").writerows([header, *labels["test"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="holds flights.csv, audio/ and noise/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--noise", choices=SNR_DB, default="challenge", help=f"in dB: {SNR_DB}")
    parser.add_argument("--deal", type=int, default=0, help="holds out other healthy flights")
    parser.add_argument("--scale", type=float, default=1.0, help=f"multiplies {CLIPS}")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.out.exists() and any(arguments.out.iterdir()):
        parser.error(f"{arguments.out} is not empty")
    mix_flights(**vars(arguments))


if __name__ == "__main__":
    main()
