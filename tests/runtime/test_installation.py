"""The machines that users have, and `rotorear doctor`."""

import re
import subprocess
import sys
from unittest import mock

import pytest
import torch
import xgboost
from support.project import TINY

from rotorear.runtime import installation

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
DOCTOR = ("doctor", "--quick", "--n-mels", 8, "--batch-size", 4, "--device", "cpu")


@pytest.fixture
def machine(monkeypatch):
    def pretend(name, driver, capability, cuda="13.0", built=CUDA_13):
        listing = subprocess.CompletedProcess([], 0, f"{name}, {driver}.65.06, {capability}\n")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(installation, "subprocess", mock.Mock(run=lambda *_, **__: listing))
        monkeypatch.setattr(torch.version, "cuda", cuda)
        for function, value in {
            "is_available": bool(cuda) and driver >= (580 if cuda == "13.0" else 525),
            "device_count": 1,
            "get_device_name": name,
            "get_device_capability": tuple(map(int, capability.split("."))),
            "get_arch_list": built,
        }.items():
            monkeypatch.setattr(torch.cuda, function, lambda *_, value=value: value)

    return pretend


@pytest.mark.parametrize(
    ("gpu", "advice"),
    [
        (("GTX 1080", 580, "6.1"), r"GTX 1080 is sm_61.* Run .*torch .*/cu126`"),
        (("V100", 535, "7.0"), r"needs NVIDIA driver 580, and the V100 has 535\. Run .*/cu126`"),
        (("RTX 3090", 470, "8.6"), r"Update the driver to 525 .*/cu126`"),
        (("RTX 5090", 570, "12.0"), r"Update the driver to 580 .*/cu130`"),
        (("RTX 5090", 580, "12.0", "12.6", ["sm_50", "sm_90"]), r"is sm_120.* Run .*/cu130`"),
        (("RTX 4090", 580, "8.9", None), r"built without CUDA.* Run .*/cu130`"),
        (("K80", 470, "3.7"), "No current build"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_explained(cli, model, machine, gpu, advice):
    machine(*gpu)
    assert re.search(advice, cli.refuses("eval", "--device", "cuda"))
    said = cli("eval", "--model-dir", "nowhere").err
    assert re.search(f"{advice}.*on the CPU", said)
    assert "No CUDA GPU" not in said


@pytest.mark.parametrize("capability", ["7.5", "8.9", "9.0", "13.0"])
def test_a_supported_gpu_has_no_problem(machine, capability):
    machine("Card", 580, capability)
    assert installation.unsupported_gpu_problem(0) == ""


def test_nothing_needs_torchaudio(cli, data, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchaudio", None)
    cli.ok("run", *TINY)


def test_an_xgboost_that_misreads_newer_trees_is_refused(cli, labelled, monkeypatch):
    monkeypatch.setattr(xgboost, "__version__", "3.0.5")
    assert "3.1 or later" in cli.refuses("classify", "train", labelled, "--model", "m.pth")


def test_doctor_times_each_path_and_names_the_problems(cli, monkeypatch):
    monkeypatch.setattr("rotorear.detectors.timing._SECONDS", 0.01)
    monkeypatch.setattr(torch, "compile", lambda function, **_: lambda *x: 1.5 * function(*x))
    out = cli.ok(*(word for word in DOCTOR if word != "--quick")).out
    assert f"torch {torch.__version__.partition('+')[0]}" in out
    distances = re.findall(r"^(\S+) .* ms +(\S+)$", out, re.MULTILINE)
    assert distances == [("eager", "0.0e+00"), ("--compile", "5.0e-01")]
    assert out.endswith("Training will work, on the CPU.\n")

    monkeypatch.setattr(installation, "version_of", lambda _: "2.0")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    out = cli.ok(*DOCTOR).out
    assert "--compile" not in out
    assert "pip install xgboost-cpu nvidia-nccl-cu13==2.0" in out
