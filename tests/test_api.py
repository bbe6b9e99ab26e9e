"""The API inside someone else's program: neither disturbs the other."""

import contextlib
import importlib
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from support.project import ROOT
from support.sounds import RATE, hum

import rotorear
from rotorear import Recording, RotorearError

HEALTHY = [Recording(hum(n), RATE) for n in range(8)]
SMALL = {"epochs": 1, "batch_size": 4, "n_mels": 8, "device": "cpu"}


def fit_and_score(detector, **settings):
    return rotorear.score(rotorear.fit(HEALTHY, detector=detector, **SMALL | settings), HEALTHY)


def next_draws():
    return float(torch.rand(())), random.random(), np.random.rand()


def test_the_hosts_generators_are_left_alone(tmp_path):
    def draws_after(work):
        for seed in (torch.manual_seed, random.seed, np.random.seed):
            seed(1)
        work()
        return next_draws()

    def use_the_api():
        rotorear.save(rotorear.fit(HEALTHY, detector="wavenet", **SMALL), tmp_path / "m.pth")
        rotorear.score(rotorear.load(tmp_path / "m.pth"), HEALTHY)
        rotorear.enroll(Recording(np.concatenate([hum(n) for n in range(15)]), RATE))

    assert draws_after(use_the_api) == draws_after(lambda: None)


def test_threads_fit_what_they_would_fit_alone():
    def scores(seed):
        return fit_and_score("embedding", seed=seed).tolist()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(scores, (1, 2))) == [scores(1), scores(2)]


@contextlib.contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_hosts_modes_change_nothing(tmp_path):
    def results():
        flight = Recording(np.concatenate([hum(n) for n in range(15)]), RATE)
        rotorear.enroll(flight).save(tmp_path / "drone.pth")
        found = rotorear.load_monitor(tmp_path / "drone.pth").scan(flight)
        return [found.score, *fit_and_score("wavenet"), *fit_and_score("ensemble", networks=1)]

    expected = results()
    for mode in (torch.no_grad(), torch.inference_mode(), float64(), torch.autocast("cpu")):
        with mode:
            assert results() == expected, mode


def test_fp32_is_exact_and_repeats_whatever_the_host_allows(request):
    backends, seen = torch.backends, []

    class Spy(rotorear.Detector):
        def learn(self, clips, checkpoints):
            seen.append(switches())

        def score_windows(self, windows, conditions):
            return windows.std(1)

    def switches():
        return (
            backends.cuda.matmul.allow_tf32,
            backends.cudnn.allow_tf32,
            backends.cudnn.deterministic,
        )

    backends.cuda.matmul.allow_tf32 = True
    request.addfinalizer(lambda: setattr(backends.cuda.matmul, "allow_tf32", False))
    rotorear.fit(HEALTHY, detector=Spy)
    assert [*seen, switches()] == [(False, False, True), (True, True, False)]


def test_a_users_files_do_not_stand_in_for_ours(data, tmp_path):
    for name in ("dataset.py", "model.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong file ran')")
    (tmp_path / "mine.py").write_text(
        f"import rotorear\nrotorear.fit('data/train', detector='wavenet', **{SMALL})"
    )
    subprocess.run(
        [sys.executable, "mine.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        check=True,
    )


def test_fitting_works_after_the_host_has_set_its_threads(data):
    program = "import torch, rotorear; torch.set_num_threads(2)\n"
    program += "rotorear.fit('train', detector='spectral')"
    subprocess.run([sys.executable, "-c", program], cwd=data, check=True, timeout=120)


def test_a_detectors_method_points_to_the_function_that_takes_files():
    with pytest.raises(RotorearError, match=r"rotorear\.score"):
        rotorear.fit(HEALTHY, detector="spectral").score("folder")


@pytest.mark.parametrize("state", [{"centre": np.zeros(3)}, {"centre": torch.zeros(())}, {}])
def test_a_detector_that_could_not_be_loaded_again_is_not_saved(tmp_path, state):
    class Forgetful(rotorear.Detector):
        def learn(self, clips, checkpoints):
            self.centre = self.rows_of(clips).mean(0)

        def score_windows(self, windows, conditions):
            return (windows - self.centre).std(1)

        def state(self):
            return state

        def restore(self, state):
            self.centre = state["centre"]

    with pytest.raises(RotorearError, match="could not be loaded again"):
        rotorear.save(rotorear.fit(HEALTHY, detector=Forgetful), tmp_path / "m.pth")
    assert not Path(tmp_path / "m.pth").exists()


def test_the_package_shows_its_api_and_not_the_checkout():
    assert set(dir(rotorear)) == {*rotorear.__all__, "__version__"}
    for name in ("rotorear", "tests", "benchmarks"):
        with pytest.raises(ModuleNotFoundError):
            importlib.import_module(f"rotorear.{name}")
