from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rotorear.challenge.scorefiles import read_labels
from rotorear.challenge.simulated import simulate
from rotorear.dataset import list_split
from rotorear.simulator.drone import build_airframe, record_flight


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in Path(root).rglob("*.*")}


def test_the_set_has_the_challenges_shape(tmp_path):
    assert simulate(tmp_path, scale=0.2) == {"train": 1080, "eval": 216, "test": 288}
    for split, container in (("train", "WAV"), ("eval", "FLAC"), ("test", "FLAC")):
        clips = list_split(tmp_path / split, split)
        sizes = Counter(clip.condition for clip in clips)
        assert (len(sizes), len(set(sizes.values()))) == (18, 1)
        info = soundfile.info(clips[0].source)
        assert (info.format, info.subtype, info.frames) == (container, "PCM_24", 32000)
        assert max(abs(soundfile.read(clip.source)[0]).max() for clip in clips[::5]) < 0.99
    faults = Counter(
        label.fault for label in read_labels(tmp_path / "test_labels_sorted.csv").values()
    )
    assert faults == {"": 144} | {f"{kind}{n}": 18 for kind in ("MF", "PC") for n in (1, 2, 3, 4)}


def test_the_seed_decides_everything_and_nothing_is_overwritten(cli):
    for folder, seed in (("a", 0), ("b", 0), ("c", 1)):
        cli.ok("simulate", folder, "--scale", 0.01, "--seed", seed)
    assert contents("a") == contents("b") != contents("c")
    assert "not empty" in cli.refuses("simulate", "a")
    assert "scale" in cli.refuses("simulate", "d", "--scale", 0)


def spectrum(fault):
    """Drone A from the microphone by rotor 1, in dB under the peak, in 2 Hz bins."""
    rng = np.random.default_rng(0)
    heard = record_flight(build_airframe("A", rng), "Back", fault, 80000, rng)[0]
    power = (abs(np.fft.rfft(heard.reshape(-1, 8000) * np.hanning(8000))) ** 2).mean(0)
    return 10 * np.log10(power / power.max()), int(power.argmax())


def near(levels, centre):
    return levels[round(centre) - 4 : round(centre) + 5].max()


def test_a_healthy_drone_has_the_lines_and_floor_of_the_real_clips():
    levels, peak = spectrum("N")
    assert 267 <= 2 * peak <= 327
    assert [near(levels, k * peak) for k in (2, 3, 4)] == pytest.approx([-10, -22, -30], abs=6)
    assert np.median(levels[1000:3500]) == pytest.approx(-48, abs=3)


def test_a_cut_propeller_adds_half_orders_and_a_motor_fault_only_moves_lines():
    (healthy, normal), (cut, fast), (motor, slow) = map(spectrum, ("N", "PC1", "MF1"))
    assert slow < 0.98 * normal < 1.02 * normal < fast
    assert near(cut, 1.5 * fast) > near(healthy, 1.5 * normal) + 8
    assert near(motor, 1.5 * slow) < near(healthy, 1.5 * normal) + 6
