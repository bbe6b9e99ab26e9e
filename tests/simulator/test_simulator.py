from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile

from rotorear.challenge import simulated
from rotorear.challenge.labels import read_labels
from rotorear.challenge.simulated import simulate
from rotorear.dataset import list_split
from rotorear.simulator import drone
from rotorear.simulator.drone import HARD, NORMAL, build_airframe, record_flight
from rotorear.simulator.signals import turns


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


def spectrum(fault, difficulty=NORMAL):
    """Drone A from the microphone by rotor 1, in dB under the peak, in 2 Hz bins."""
    rng = np.random.default_rng(0)
    heard = record_flight(build_airframe("A", rng, difficulty), "Back", fault, 80000, rng).heard[0]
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


def test_only_the_hard_drone_has_harmonics_up_to_7_khz_as_the_real_one_does():
    def top(levels):
        return 10 * np.log10(np.mean(10 ** (levels[2600:3500] / 10)))

    assert top(spectrum("N", HARD)[0]) > top(spectrum("N")[0]) + 1


def test_a_hard_motor_fault_is_one_slower_rotor_and_nothing_else():
    frame = build_airframe("B", np.random.default_rng(0), HARD)
    speeds = []
    with mock.patch.object(drone, "turns", lambda hertz: speeds.append(hertz) or turns(hertz)):
        for fault in ("N", "MF2"):
            record_flight(frame, "Left", fault, 120 * 16000, np.random.default_rng(1))
    healthy, faulty = np.reshape(speeds, (2, 4, -1))
    assert healthy.std(1) / healthy.mean(1) == pytest.approx([0.008] * 4, rel=0.25)
    change = faulty / healthy - 1
    assert -0.045 < change[1].mean() < -0.025
    assert np.ptp(change[1]) < 1e-5
    assert abs(np.delete(change, 1, 0).mean(1)).max() < 0.001


@pytest.mark.parametrize(
    ("difficulty", "samples"),
    [(NORMAL, [-0.0968, 0.9424, 0.0968]), (HARD, [-0.1992, -0.9111, -0.1853])],
)
def test_the_benchmarks_flights_stay_as_they_are(difficulty, samples):
    rng = np.random.default_rng(0)
    frame = build_airframe("B", rng, difficulty)
    found = [
        record_flight(frame, "Left", fault, 8000, rng).heard[1][-1] for fault in ("N", "MF2", "PC3")
    ]
    assert found == pytest.approx(samples, abs=1e-3)


def write_noise(name, signal, rate=16000):
    Path("noise").mkdir(exist_ok=True)
    soundfile.write(f"noise/{name}", signal, rate)


def test_each_split_hears_its_own_part_of_the_recorded_noise(cli):
    tones = {"train": (3000, 9), "eval": (4000, 3), "test": (5000, 3)}  # Hz, seconds
    phases = [hertz * np.arange(seconds * 22050) / 22050 for hertz, seconds in tones.values()]
    write_noise("tones.flac", 0.1 * np.sin(2 * np.pi * np.concatenate(phases)), 22050)
    cli.ok("simulate", "out", "--hard", "--noise", "noise", "--scale", 0.01)
    for split, (hertz, _) in tones.items():
        for path in Path("out", split).iterdir():
            levels = abs(np.fft.rfft(soundfile.read(path)[0]))[[6000, 8000, 10000]]
            assert list(levels > 0.1 * levels.max()) == [hertz == f for f in (3000, 4000, 5000)]


def test_unusable_noise_is_refused_before_anything_is_written(cli, monkeypatch):
    def refusal():
        return cli.refuses("simulate", "out", "--noise", "noise")

    hiss = np.random.default_rng(0).uniform(-0.1, 0.1, 12 * 16000)
    assert "does not exist" in refusal()
    write_noise("a.wav", hiss[:-1])
    assert "a.wav: is too short" in refusal()
    write_noise("a.wav", np.r_[hiss, 0 * hiss])
    assert "silent in the part that eval" in refusal()
    monkeypatch.setattr(simulated, "_MAX_NOISE_HOURS", 0.001)
    assert "more than 0.001 hours" in refusal()
    assert not Path("out").exists()
