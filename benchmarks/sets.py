"""The benchmark's data sets, built on first use."""

import argparse
from pathlib import Path

from mix_flights import mix_flights

from rotorear.challenge.simulated import simulate
from rotorear.config import Settings, load_settings

FIRST_SEED = 2025


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--recordings", type=Path, help="the flights; without, only simulated data")
    parser.add_argument("--work", type=Path, default=Path("data/benchmark"), help="for the sets")
    parser.add_argument("--seeds", type=int, default=3)
    return parser


def build_sets(arguments: argparse.Namespace) -> dict[str, Path]:
    names = ["flights", "harsh"] * bool(arguments.recordings) + ["simulated"]
    folders = {name: arguments.work / name for name in names}
    for name, folder in folders.items():
        if folder.exists():
            continue
        if name == "simulated":
            simulate(folder)
        else:
            noise = "harsh" if name == "harsh" else "challenge"
            mix_flights(arguments.recordings, folder, noise=noise)
    return folders


def settings_for(data: Path, out: Path, detector: str, repeat: int) -> Settings:
    folders = {f"{split}_dir": data / split for split in ("train", "eval", "test")}
    seed = FIRST_SEED + repeat
    return load_settings(**folders, model_dir=out, result_dir=out, detector=detector, seed=seed)
