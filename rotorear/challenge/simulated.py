"""Cutting simulated flights into clips with the challenge's names, counts and file formats."""

import functools
import math
import os
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

from rotorear.audio import expand, is_clutter, read_blocks, to_mono
from rotorear.challenge import official
from rotorear.errors import RotorearError, UnusableAudioError
from rotorear.runtime.progress import progress
from rotorear.simulator.ambience import SITES, record_ambience
from rotorear.simulator.drone import HARD, NORMAL, Difficulty, build_airframe, record_flight
from rotorear.simulator.signals import RATE, Signal, from_db, unit
from rotorear.storage.files import prepare_folder, staging_folder, write_file
from rotorear.storage.tables import format_table

MAX_SCALE = 20
_CLIP = 2 * RATE
_LEVEL = 0.04  # leaves room for the loudest noise
_TAKES_PER_SITE = 8
_FLIGHT_CLIPS = 300  # more clips than this come from further flights
_NOISE_CUTS = (0.6, 0.8)  # where a recording of noise is divided between train, eval and test
_MIN_NOISE_SECONDS = 12  # so that each split's part holds a clip
_MAX_NOISE_HOURS = 2  # in all; it is held in memory


def simulate(
    out: Path, *, scale: float = 1.0, seed: int = 0, hard: bool = False, noise: Path | None = None
) -> dict[str, int]:
    """Write train/, eval/, test/ and the test labels; return the number of clips in each split.

    The background is synthesised, unless `noise` is a folder of recordings. No flight and no take
    of noise is shared between splits.
    """
    if not 0 < scale <= MAX_SCALE or seed < 0:
        raise RotorearError(
            f"The scale must be above 0 and at most {MAX_SCALE}, the seed 0 or more."
        )
    recorded, difficulty = _read_noise(noise) if noise else None, HARD if hard else NORMAL
    if out.is_dir() and not all(is_clutter(entry.name) for entry in out.iterdir()):
        raise RotorearError(f"{out} is not empty. Choose a new folder.")
    conditions = [(drone, way) for drone in official.DRONES for way in official.DIRECTIONS]
    rows: dict[str, list[tuple[str, ...]]] = {split: [] for split in official.FAULTS}
    with (
        staging_folder(out) as staging,
        ThreadPoolExecutor(min(8, os.process_cpu_count() or 1)) as pool,
        progress("Simulating", len(conditions) * len(official.FAULTS), "condition") as bar,
    ):
        for split in official.FAULTS:
            takes = recorded[split] if recorded else _synthesise_noise(split, scale, seed, pool)
            prepare_folder(folder := staging / split)
            write = functools.partial(_write_condition, folder, scale, seed, difficulty, takes)
            for written in pool.map(write, conditions):
                rows[split] += written
                bar.update()
        official.record_origin(out, dict.fromkeys(rows, "simulated"))
        for split in rows:
            (staging / split).rename(out / split)
    header = ("file_name", "label", "fault_type", "orig_file_name")
    write_file(out / official.LABELS_FILE, format_table([header, *sorted(rows["test"])]))
    return {split: len(written) for split, written in rows.items()}


def _generator(seed: int, *purpose: object) -> np.random.Generator:
    """A separate random generator for each purpose, so that threads do not change the result."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])


def _synthesise_noise(
    split: str, scale: float, seed: int, pool: ThreadPoolExecutor
) -> list[Signal]:
    takes = [(site, n) for site in SITES for n in range(math.ceil(_TAKES_PER_SITE * min(scale, 1)))]
    return list(
        pool.map(lambda take: record_ambience(take[0], _generator(seed, split, take)), takes)
    )


def _read_noise(folder: Path) -> dict[str, list[Signal]]:
    """A separate part of every recording for each split."""
    takes: dict[str, list[Signal]] = {split: [] for split in official.FAULTS}
    samples_left = _MAX_NOISE_HOURS * 3600 * RATE
    for path in expand([folder]):
        blocks = []
        for block in to_mono(read_blocks(path), RATE):
            blocks.append(block)
            if (samples_left := samples_left - len(block)) < 0:
                raise RotorearError(f"{folder} holds more than {_MAX_NOISE_HOURS} hours of noise.")
        track = np.concatenate(blocks)
        if len(track) < _MIN_NOISE_SECONDS * RATE:
            raise UnusableAudioError(path, f"is too short: noise needs {_MIN_NOISE_SECONDS} s")
        parts = np.split(track, [int(cut * len(track)) for cut in _NOISE_CUTS])
        for split, part in zip(takes, parts, strict=True):
            if not np.ptp(part):
                raise UnusableAudioError(path, f"is silent in the part that {split} would take")
            takes[split].append(part - part.mean())
    return takes


def _write_condition(
    folder: Path,
    scale: float,
    seed: int,
    difficulty: Difficulty,
    noise: list[Signal],
    condition: tuple[str, str],
) -> list[tuple[str, ...]]:
    """Write one drone and direction; return its rows of the label table."""
    (drone, direction), split = condition, folder.name
    counts = dict.fromkeys(official.FAULTS[split], max(1, round(official.CLIPS_PER_FAULT * scale)))
    counts["N"] = max(2, round(official.NORMAL_CLIPS[split] * scale))
    rng = _generator(seed, split, condition)
    frame = build_airframe(drone, _generator(seed, drone), difficulty)
    clips: list[tuple[str, Signal]] = []
    for fault, count in counts.items():
        for done in range(0, count, _FLIGHT_CLIPS):
            # As in the challenge, a flight is cut at a 1 s hop from each of two microphones.
            n = min(_FLIGHT_CLIPS, count - done)
            flight = record_flight(frame, direction, fault, (n + 1) // 2 * RATE + RATE, rng)
            clips += [(fault, flight.heard[i % 2][i // 2 * RATE :][:_CLIP]) for i in range(n)]
    rows: list[tuple[str, ...]] = []
    numbers: Counter[str] = Counter()
    for position in rng.permutation(len(clips)):  # a clip's number must not give its fault away
        fault, clip = clips[position]
        label = "normal" if fault == "N" else "anomaly"
        label_field = "" if split == "test" else f"_{label}"
        prefix = f"{split}_{drone}_{direction}{label_field}"
        name = f"{prefix}_{numbers[prefix]:06d}.wav"
        numbers[prefix] += 1
        mix, container = _add_noise(clip, noise, rng), "WAV" if split == "train" else "FLAC"
        try:
            soundfile.write(folder / name, mix, RATE, "PCM_24", format=container)
        except soundfile.LibsndfileError as error:
            raise RotorearError(f"Cannot write {name}: {error}") from error
        rows.append((name, label, fault, f"{drone}_{direction}_{fault}_{position}.wav"))
    return rows


def _add_noise(clip: Signal, takes: list[Signal], rng: np.random.Generator) -> Signal:
    track = takes[rng.integers(len(takes))]
    noise = unit(track[rng.integers(len(track) - _CLIP) :][:_CLIP])
    mix = clip + noise * np.float32(clip.std() / from_db(rng.uniform(-5, 5)))
    return np.clip(mix * np.float32(_LEVEL), -1, 1)
