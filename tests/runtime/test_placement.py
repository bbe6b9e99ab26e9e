"""Every command keeps its tensors on the right device, whether the data fits there or not."""

import contextlib
import sys

import numpy as np
import pytest
import torch
import xgboost
from support.project import QUICK, TINY
from support.second_device import CPU, DEVICE, second_device
from support.sounds import hum, scores_in, write

from rotorear.challenge import job
from rotorear.classify import evaluation, fitting
from rotorear.monitor import enrolment
from rotorear.runtime import device

pytestmark = pytest.mark.filterwarnings("ignore:.*to a meta parameter")  # these hold values


@pytest.fixture(params=[DEVICE, CPU], ids=["resident", "streamed"])
def elsewhere(request, monkeypatch):
    @contextlib.contextmanager
    def enter():
        with monkeypatch.context() as patch, second_device():
            for module in (job, fitting, evaluation, enrolment, device):
                patch.setattr(module, "choose_device", lambda settings: DEVICE)
            for module in (device, fitting):
                patch.setattr(module, "storage_device", lambda *_: request.param)
            patch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
            patch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", id)
            yield

    return enter


@pytest.mark.parametrize("detector", ["wavenet", "spectral", "ensemble"])
def test_a_run(cli, data, elsewhere, detector):
    flags = (*TINY, "--detector", detector, "--epochs", 1)
    if detector == "ensemble":
        flags += ("--param", "networks=1", "--param", "rotor_networks=1")
    cli.ok("run", *flags, "--result-dir", "here")
    with elsewhere():
        cli.ok("run", *flags, "--result-dir", "there")
        cli.ok("test", *flags, "--result-dir", "there")
    expected = scores_in("here/test_score.csv")
    assert scores_in("there/test_score.csv") == pytest.approx(expected, rel=1e-2, abs=5e-2)


def test_enrolling_and_scanning(cli, tmp_path, elsewhere):
    for name, faulty in (("healthy.wav", False), ("faulty.wav", True)):
        write(tmp_path / name, np.concatenate([hum(n, faulty=faulty) for n in range(20)]))
    with elsewhere():
        cli.ok("enroll", "healthy.wav", "--model", "m.pth")
        outcome = cli("scan", "faulty.wav", "--model", "m.pth", "--html", "page.html")
    assert outcome.out.startswith("anomalous")


def test_the_classifier(cli, labelled, few_draws, elsewhere, monkeypatch):
    set_param = xgboost.Booster.set_param
    monkeypatch.setattr(
        xgboost.Booster,
        "set_param",
        lambda self, own: set_param(self, dict(own) | {"device": "cpu"}),
    )
    with elsewhere():
        cli.ok("classify", "train", labelled, "--model", "m.pth", *QUICK, "--trees", 50)
        cli.ok("classify", "predict", labelled, "--model", "m.pth", "--out", "there.csv")
    cli.ok("classify", "predict", labelled, "--model", "m.pth", "--out", "here.csv")
    here, there = (
        np.loadtxt(f"{x}.csv", delimiter=",", skiprows=1, usecols=2) for x in ("here", "there")
    )
    np.testing.assert_allclose(there, here, atol=1e-3)
