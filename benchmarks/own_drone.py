"""Enrol on the healthy train flights, scan the others, and print what is flagged."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
import soxr
from mix_flights import RATE, flights_for, noise_for, unit_excerpt

import rotorear


def recordings_of(folder: Path, split: str, treatment: str, seed: int) -> list[rotorear.Recording]:
    """A split's flights, named by their faults."""
    rng = np.random.default_rng([seed, *split.encode()])
    tracks, recordings = noise_for(split, folder), []
    for flight in flights_for(split, folder):
        audio, rate = soundfile.read(folder / "audio" / flight["file"])[0], RATE
        if treatment == "noise at 0 dB":
            track = np.tile(tracks[rng.integers(len(tracks))], 8)  # some are shorter than a flight
            audio = audio + audio.std() * unit_excerpt(track, rng, len(audio))
        if treatment == "gain, 48 kHz stereo":
            mono = soxr.resample(audio, RATE, rate := 48000) * 10 ** (rng.uniform(-12, 12) / 20)
            audio = np.stack([mono, mono], axis=1)
        recordings.append(rotorear.Recording(audio, rate, flight["fault"]))
    return recordings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="holds flights.csv, audio/ and noise/")
    parser.add_argument("--detector", default="spectral")
    parser.add_argument("--seeds", type=int, default=3, help="draws of the gains and the noise")
    arguments = parser.parse_args()
    print("| enrolled on | scanned | cut propellers found | healthy flagged | unusable |")
    print("|---|---|---|---|---|")
    plain, changed, noisy = "as recorded", "gain, 48 kHz stereo", "noise at 0 dB"
    for enrolled, scanned in (
        (plain, plain),
        (plain, changed),
        (changed, changed),
        (noisy, noisy),
        (plain, noisy),
    ):
        tally: Counter[str] = Counter()
        for seed in range(1 if scanned == plain else arguments.seeds):
            healthy = recordings_of(arguments.recordings, "train", enrolled, seed)
            monitor = rotorear.enroll(healthy, detector=arguments.detector)
            for split in ("eval", "test"):
                for found in rotorear.scan(
                    monitor, recordings_of(arguments.recordings, split, scanned, seed)
                ):
                    truth = "N" if found.file == "N" else "PC"
                    tally.update([truth, f"{truth} {found.verdict}", found.verdict])
        cells = [f"{tally[f'{truth} anomalous']} of {tally[truth]}" for truth in ("PC", "N")]
        print(f"| {enrolled} | {scanned} | {' | '.join(cells)} | {tally['unusable']} |", flush=True)


if __name__ == "__main__":
    main()
