"""The GPU path: as much as a CPU can check, and the rest where there is a GPU."""

import importlib.util
import random
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import torchaudio
from support.project import QUICK, TINY
from support.recorded_graph import RecordedGraph, emulate_graphs
from support.sounds import scores_in
from torch import nn

from rotorear import ops
from rotorear.errors import RotorearError
from rotorear.model import WaveNet
from rotorear.runtime import device
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.training import check, loop, paths
from rotorear.training.paths import COMPILER, GRAPH, KERNELS, CheckedStep
from rotorear.training.step import AdamStep

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
HERE = GPU if torch.cuda.is_available() else CPU
needs_gpu = pytest.mark.skipif(HERE == CPU, reason="needs a CUDA GPU")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")


def trained(ways=(), *, on=CPU, layer=nn.Identity, sizes=(5, 2) * 4, bf16=False):
    """The loss and weights after steps of two batch sizes, and each generator's next draw."""
    with seeded(0, on), plain_torch(on, grad=True):
        network = nn.Sequential(layer(), WaveNet(4, 20, blocks=1)).to(on)
        step = AdamStep(network, torch.linspace(1e-3, 0, len(sizes)))
        run = CheckedStep(step, lambda x: (network(x) - x[:, 3:]).square().mean(), ways, bf16=bf16)
        for size in sizes:
            run(torch.randn(size, 20, 4).to(on))
        assert step.taken == len(sizes)
        draws = torch.tensor([torch.rand(()), random.random(), np.random.rand()], device=on)
        return torch.cat(
            [step.loss_sum[None], draws, *(x.flatten() for x in network.state_dict().values())]
        )


@pytest.fixture
def said(monkeypatch):
    """What training has said about its paths."""
    lines = []
    monkeypatch.setattr(paths.log, "warning", lambda text, *values: lines.append(text % values))
    return lines


@pytest.fixture
def graphs(monkeypatch):
    return emulate_graphs(monkeypatch)


@pytest.mark.parametrize("layer", [nn.Identity, nn.Dropout, lambda: nn.BatchNorm1d(20)])
def test_a_checked_graph_trains_as_if_it_had_not_been_checked(graphs, said, layer):
    torch.testing.assert_close(trained([GRAPH], layer=layer), trained(layer=layer))
    assert (len(graphs), said) == (2, [])


def test_a_capture_that_raises_is_left_out(graphs, said, monkeypatch):
    monkeypatch.setattr(torch.cuda, "graph", mock.Mock(side_effect=RuntimeError("no\nmore")))
    assert torch.equal(trained([GRAPH]), trained())
    assert said == ["Training without the CUDA graph: it failed (RuntimeError: no)."]
    torch.cuda.default_generators[None].graphsafe_set_state.assert_called_once()


@pytest.mark.parametrize("lost", ["tanh_backward", "_fused_adam_", "index_select", "everything"])
def test_a_replay_that_differs_is_left_out(graphs, said, monkeypatch, lost):
    def replay(graph, whole=RecordedGraph.replay):
        for number, (function, *_, result) in enumerate(graph.operations):
            if lost in (function.overloadpacket.__name__, "everything"):
                zeros = torch.zeros_like(result) if torch.is_tensor(result) else None
                graph.operations[number] = (
                    lambda z=zeros: z,
                    (),
                    {},
                    None if zeros is None else result,
                )
        graph.replay = lambda: whole(graph)
        whole(graph)

    monkeypatch.setattr(RecordedGraph, "replay", replay)
    assert torch.equal(trained([GRAPH]), trained())
    [line] = said
    assert re.fullmatch("Training without the CUDA graph: .* away from plain PyTorch's.", line)


class Noise(nn.Module):
    def __init__(self, draw):
        super().__init__()
        self.draw, self.own, self.calls = draw, np.random.default_rng(0), 0

    def forward(self, x):
        return x + self.draw(self, x)


def count(layer, x):
    layer.calls += 1
    return layer.calls > 6


HOST_LAYERS = {
    "masking": lambda: torchaudio.transforms.FrequencyMasking(8),
    "random": lambda: Noise(lambda *_: random.random() < 0.2),
    "numpy": lambda: Noise(lambda *_: np.random.rand()),
    "own generator": lambda: Noise(lambda layer, _: layer.own.random()),
    "counter": lambda: Noise(count),
    "item": lambda: Noise(lambda _, x: x.mean().item()),
    "if": lambda: Noise(lambda _, x: 1 if x.mean() > 0 else 0),
}


@pytest.mark.parametrize("name", HOST_LAYERS)
def test_a_network_that_needs_the_host_trains_uncaptured(request, said, name):
    if HERE == CPU:
        request.getfixturevalue("graphs")
    options = {"layer": HOST_LAYERS[name], "on": HERE}
    assert torch.equal(trained([GRAPH], **options), trained(**options))
    assert [line.partition(":")[0] for line in said] == ["Training without the CUDA graph"]


def test_beside_a_gpu_a_draw_from_torchs_cpu_generator_is_of_the_host():
    snapshot = check.Snapshot(AdamStep(nn.Linear(2, 2).to("meta"), torch.ones(1)))
    assert not snapshot.host_changed()
    torch.rand(1)
    assert snapshot.host_changed()


@pytest.fixture
def fused(monkeypatch):
    monkeypatch.setattr(ops, "_on_gpu", lambda x: True)
    return pytest.importorskip("rotorear.ops.fused")


@needs_triton
@pytest.mark.parametrize("bf16", [False, True])
def test_sound_kernels_pass_and_are_used(fused, said, bf16):
    options = {"on": HERE, "sizes": [2], "bf16": bf16}
    assert not torch.equal(trained([KERNELS], **options), trained(**options))
    assert said == []


KERNEL_FAULTS = {
    "raises": ("Standardise", "forward", lambda real: mock.Mock(side_effect=OSError("no cc"))),
    "reads the wrong weights": (
        "Scale",
        "forward",
        lambda real: lambda ctx, x, weight, bias: real(ctx, x, weight.flip(1), bias),
    ),
    "halves a small gradient": (
        "Scale",
        "backward",
        lambda real: lambda ctx, dy: (*(found := real(ctx, dy))[:2], found[2] / 2),
    ),
}


@needs_triton
@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("fault", KERNEL_FAULTS)
def test_a_wrong_kernel_is_left_out(fused, said, monkeypatch, fault, bf16):
    operation, method, spoil = KERNEL_FAULTS[fault]
    owner = getattr(fused, operation)
    monkeypatch.setattr(owner, method, staticmethod(spoil(getattr(owner, method))))
    options = {"on": HERE, "sizes": [2, 2], "bf16": bf16}
    assert torch.equal(trained([KERNELS], **options), trained(**options))
    assert [line.partition(":")[0] for line in said] == ["Training without the Triton kernels"]


@needs_triton
def test_the_graph_stays_when_the_kernels_go(fused, graphs, said, monkeypatch):
    monkeypatch.setattr(fused, "_sum_chunks", mock.Mock(side_effect=OSError("no C compiler")))
    torch.testing.assert_close(trained([KERNELS, GRAPH]), trained())
    assert (len(graphs), len(said)) == (2, 1)


def test_the_paths_of_each_machine(monkeypatch):
    assert paths.available_paths(CPU, compile=False) == []
    assert paths.available_paths(GPU, compile=True) == [COMPILER, GRAPH]
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert paths.available_paths(GPU, compile=False) == [GRAPH]


@pytest.fixture
def replayed(graphs, said, monkeypatch):
    """Every training loop replays a recorded step, as on a GPU."""
    monkeypatch.setattr(loop, "available_paths", lambda *_, **__: [GRAPH])
    yield graphs
    assert said == []


def test_eager_turns_the_fast_paths_off(replayed, cli, data):
    cli.ok("train", *TINY, "--eager")
    assert replayed == []
    cli.ok("train", *TINY)
    assert len(replayed) == 2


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


def compile_with(monkeypatch, **how):
    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda loss, **_: real(loss, dynamic=False, **how))


def test_the_step_compiles_as_one_graph(monkeypatch, said):
    monkeypatch.setattr(ops, "_on_gpu", lambda x: True)
    compile_with(monkeypatch, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(trained([COMPILER]), trained())
    assert said == []


def test_training_goes_on_when_the_compiler_fails(monkeypatch, said):
    def broken(graph, inputs):
        raise RuntimeError("no C compiler")

    compile_with(monkeypatch, backend=broken)
    assert torch.equal(trained([COMPILER]), trained())
    assert len(said) == 1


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
@pytest.mark.parametrize("ways", [[GRAPH], [KERNELS, GRAPH], [COMPILER, GRAPH]])
def test_a_real_graph_trains_like_the_cpu(ways, said):
    torch.testing.assert_close(trained(ways, on=GPU).cpu(), trained(), rtol=1e-3, atol=1e-3)
    assert said == []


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
