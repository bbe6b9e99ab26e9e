"""The benchmark's data sets, built on first use."""

import argparse
from collections.abc import Callable
from functools import partial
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
    builders: dict[str, Callable[[Path], object]] = {"simulated": simulate}
    if recordings := arguments.recordings:
        builders = {
            "flights": partial(mix_flights, recordings),
            "harsh": partial(mix_flights, recordings, noise="harsh"),
            **builders,
            "hard": partial(simulate, hard=True, noise=recordings / "noise"),
        }
    else:
        builders["hard-synthetic"] = partial(simulate, hard=True)
    for name, build in builders.items():
        if not (arguments.work / name).exists():
            build(arguments.work / name)
    return {name: arguments.work / name for name in builders}


def settings_for(data: Path, out: Path, detector: str, repeat: int) -> Settings:
    folders = {f"{split}_dir": data / split for split in ("train", "eval", "test")}
    seed = FIRST_SEED + repeat
    return load_settings(**folders, model_dir=out, result_dir=out, detector=detector, seed=seed)
