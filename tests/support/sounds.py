"""Small, seeded audio for the tests."""

import csv

import numpy as np
import soundfile

RATE = 16000
SHAFT_HZ = {("A", "Back"): 140, ("A", "Front"): 155, ("B", "Back"): 172, ("B", "Front"): 190}


def hum(seed, *, shaft_hz=140, faulty=False, seconds=2.0, rate=RATE):
    """A two-bladed rotor in noise. A faulty one is faster and has lines at the odd shaft orders."""
    rng = np.random.RandomState(seed)  # the legacy generator's streams never change
    time = np.arange(round(seconds * rate)) / rate
    speed = shaft_hz * (1 + 0.003 * rng.randn() + 0.04 * faulty)
    orders = {2: 1, 4: 0.4, 6: 0.15, 8: 0.05} | ({1: 0.5, 3: 0.4, 5: 0.2} if faulty else {})
    tones = sum(a * np.sin(2 * np.pi * (k * speed * time + rng.rand())) for k, a in orders.items())
    return (0.05 * (tones + rng.uniform(0.2, 0.5) * rng.randn(len(time)))).astype(np.float32)


def write(path, samples, rate=RATE, subtype="PCM_24", container="WAV"):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, subtype, format=container)
    return path


def write_challenge(root, train=5):
    """Two drones and two directions: `train` clips of each, and 2 normal and 2 faulty to score."""
    labels, seed = [("file_name", "label", "fault_type", "orig_file_name")], 0
    for (drone, direction), shaft_hz in SHAFT_HZ.items():
        for split, faults in (
            ("train", ["N"] * train),
            ("eval", ["N", "N", "PC1", "MF2"]),
            ("test", ["N", "PC1", "N", "MF4"]),
        ):
            for number, fault in enumerate(faults):
                seed += 1
                label = "normal" if fault == "N" else "anomaly"
                middle = "" if split == "test" else f"{label}_"
                name = f"{split}_{drone}_{direction}_{middle}{number:06d}.wav"
                samples = hum(seed, shaft_hz=shaft_hz, faulty=fault != "N")
                write(root / split / name, samples, container="WAV" if split == "train" else "FLAC")
                if split == "test":
                    labels.append((name, label, fault, "source.wav"))
    with open(root / "test_labels_sorted.csv", "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(labels)
    return root


def scores_in(path):
    with open(path, newline="", encoding="utf-8") as file:
        return {row["File"]: float(row["Score"]) for row in csv.DictReader(file)}


def forest(seed, saw, seconds=3.0, rate=12000):
    """Noise, with or without a sawtooth engine in it."""
    rng = np.random.RandomState(seed)
    time = np.arange(round(seconds * rate)) / rate
    engine = (rng.uniform(130, 200) * time) % 1 - 0.5
    return (0.02 * rng.randn(len(time)) + 0.4 * saw * engine).astype(np.float32)


def machine(seed, fault):
    """An engine in noise, with a bearing's whine, a cut propeller's half orders, or neither."""
    time = np.arange(36000) / 12000
    extra = {"bearing": np.sin(2 * np.pi * 3100 * time), "propeller": (47 * time) % 1 - 0.5}
    return (forest(seed, 0.3) + 0.2 * extra.get(fault, 0)).astype(np.float32)


def write_classes(root, first_seed=0):
    """Class folders with 6 chainsaw and 12 other clips, and a table of them with folds."""
    rows = ["file_name,label,fold,source"]
    for n in range(18):
        label = "chainsaw" if n % 3 == 0 else "environment"
        write(root / label / f"{n}.wav", forest(first_seed + n, n % 3 == 0), 12000)
        rows.append(f"{label}/{n}.wav,{label},{n % 2},s{n // 3}")
    (root / "metadata.csv").write_text("\n".join(rows) + "\n")
    return root
