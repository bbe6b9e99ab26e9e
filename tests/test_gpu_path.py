"""The GPU path: as much as a CPU can check, and the rest where there is a GPU."""

import contextlib
import functools
import logging
import re
from pathlib import Path
from unittest import mock

import pytest
import torch
from conftest import QUICK, TINY
from sounds import scores_in
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rotorear import ops
from rotorear.errors import RotorearError
from rotorear.model import WaveNet
from rotorear.runtime import device
from rotorear.training import loop
from rotorear.training.capture import CapturedStep
from rotorear.training.step import AdamStep

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
NOT_CAPTURABLE = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"}  # need the host
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class RecordedGraph(TorchDispatchMode):
    """A CUDA graph's semantics on the CPU: capture changes nothing and may not read values, and
    replay repeats the recorded operations on the recorded tensors, without running any Python."""

    def __init__(self):
        super().__init__()
        self.operations, self.undo = [], []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function.overloadpacket.__name__ not in NOT_CAPTURABLE
        if function.is_view or torch.Tag.inplace_view in function.tags:
            return function(*args, **(kwargs or {}))
        for parameter, value in zip(function._schema.arguments, args, strict=False):
            if parameter.alias_info and parameter.alias_info.is_write:
                self.undo += [(tensor.detach(), tensor.clone()) for tensor in tree_leaves(value)]
        result = function(*args, **(kwargs or {}))
        as_they_are_now = tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}, result))
        self.operations.append((function, *as_they_are_now))
        return result

    def __exit__(self, *exception):
        super().__exit__(*exception)
        for tensor, before in reversed(self.undo):
            tensor.data.copy_(before)

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.operations:
            fresh = function(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if old is not None and old is not new:
                    old.data.copy_(new)


def trained(wrap=lambda step: step, on=CPU, compiled_size=None):
    """The weights after 14 steps of two batch sizes, under a falling learning rate."""
    torch.manual_seed(0)
    network = WaveNet(4, 20).to(on)

    def loss(x):
        return (network(x) - x[:, 15:]).square().mean()

    step = AdamStep(
        network, loss, torch.linspace(1e-3, 0, 14), bf16=False, compiled_size=compiled_size
    )
    run = wrap(step)
    for size in (5, 2) * 7:
        run(torch.randn(size, 20, 4).to(on))
    assert step.taken == 14
    return torch.cat([step.loss_sum[None], *(p.detach().flatten() for p in network.parameters())])


@pytest.fixture
def graphs(monkeypatch):
    """Makes `CapturedStep` work on the CPU, and collects the graphs that it records."""
    graphs = []
    monkeypatch.setattr(torch.cuda, "Stream", mock.Mock)
    monkeypatch.setattr(torch.cuda, "current_stream", mock.Mock)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, stream: graphs.append(graph) or graph)
    return graphs


def test_replaying_a_recorded_step_equals_running_it(graphs):
    torch.testing.assert_close(trained(lambda step: CapturedStep(step, CPU)), trained())
    assert len(graphs) == 2


@pytest.fixture
def replayed(graphs, monkeypatch):
    """Every training loop replays a recorded step, as on a GPU."""

    class Replayed(AdamStep):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.captured = CapturedStep(super().__call__, CPU)

        def __call__(self, *batch):
            self.captured(*batch)

    monkeypatch.setattr(loop, "AdamStep", Replayed)
    return graphs


def test_the_cnn_trains_from_a_replayed_step(replayed, cli, labelled, few_draws):
    cli.ok("classify", "train", labelled, "--model", "m.pth", *QUICK)
    assert len(replayed) == 1
    cli.ok("classify", "predict", labelled, "--model", "m.pth", "--out", "out.csv")
    assert "nan" not in Path("out.csv").read_text()


def test_the_embedding_learns_from_a_replayed_step(replayed, cli, data):
    cli.ok("train", *TINY, "--detector", "embedding", "--epochs", 4)
    history = torch.load("model/embedding/embedding.pth", weights_only=True)["history"]
    assert len(replayed) == 1
    assert history[-1] < 0.95 * history[0]


def test_the_step_compiles_as_one_graph(monkeypatch):
    monkeypatch.setattr(ops, "_on_gpu", lambda x: True)
    monkeypatch.setattr(ops, "_triton_works", lambda *_: False)
    whole = functools.partial(torch.compile, backend="aot_eager", fullgraph=True)
    monkeypatch.setattr(torch, "compile", whole)
    with mock.patch.object(logging.getLogger("rotorear.training.step"), "warning") as warning:
        torch.testing.assert_close(trained(compiled_size=5), trained())
    warning.assert_not_called()


def test_training_goes_on_when_the_compiler_fails(monkeypatch):
    def broken(graph, inputs):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=broken))
    with mock.patch.object(logging.getLogger("rotorear.training.step"), "warning") as warning:
        assert torch.equal(trained(compiled_size=5), trained())
    warning.assert_called_once()


def test_an_old_gpu_trains_in_fp32(monkeypatch):
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation: including_emulation
    )
    assert not device.trains_in_bf16("auto", GPU)
    with pytest.raises(RotorearError, match="no bf16"):
        device.trains_in_bf16("bf16", GPU)


def test_data_that_would_crowd_the_gpu_stays_on_the_host(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000, 1000))
    assert device.allocate((200,), torch.float32, GPU).device == CPU


@needs_gpu
@pytest.mark.parametrize("compiled_size", [None, 5])
def test_a_real_graph_trains_like_the_cpu(compiled_size):
    captured = trained(lambda step: CapturedStep(step, GPU), GPU, compiled_size)
    torch.testing.assert_close(captured.cpu(), trained(), rtol=1e-3, atol=1e-3)


@needs_gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("auto", 5e-2)])
def test_a_gpu_run_scores_like_a_cpu_run(cli, data, precision, tolerance):
    cli.ok("run", *TINY, "--epochs", 6, "--result-dir", "cpu")
    cli.ok(
        "run",
        *TINY,
        "--epochs",
        6,
        "--result-dir",
        "gpu",
        "--device",
        "cuda",
        "--precision",
        precision,
    )
    expected = scores_in("cpu/test_score.csv")
    assert scores_in("gpu/test_score.csv") == pytest.approx(expected, rel=tolerance)


@needs_gpu
def test_the_ensemble_trains_on_a_gpu_and_scores_alike_on_the_cpu(cli, data):
    cli.ok("run", "--detector", "ensemble", "--epochs", 3, "--result-dir", "gpu")
    cli.ok("test", "--detector", "ensemble", "--device", "cpu", "--result-dir", "cpu")
    expected = scores_in("cpu/test_score.csv")
    assert scores_in("gpu/test_score.csv") == pytest.approx(expected, rel=1e-3, abs=1e-2)


@needs_gpu
@pytest.mark.parametrize("detector", ["wavenet", "ensemble"])
def test_data_streamed_from_the_host_gives_the_same_scores(cli, data, monkeypatch, detector):
    flags = ("run", *TINY, "--detector", detector, "--device", "cuda", "--precision", "fp32")
    cli.ok(*flags, "--result-dir", "resident")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 0))
    cli.ok(*flags, "--result-dir", "streamed")
    expected = scores_in("resident/test_score.csv")
    assert scores_in("streamed/test_score.csv") == pytest.approx(expected, rel=1e-2, abs=5e-2)


@needs_gpu
@pytest.mark.parametrize("free", [0, 2**30])
def test_the_classifier_trains_on_a_gpu(cli, labelled, few_draws, monkeypatch, free):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, free))
    cli.ok("classify", "train", labelled, "--model", "m.pth", *QUICK, "--device", "cuda")
    out = cli.ok("classify", "eval", labelled, "--model", "m.pth").out
    assert float(re.search(r"^both +(\S+)", out, re.MULTILINE)[1]) > 90
