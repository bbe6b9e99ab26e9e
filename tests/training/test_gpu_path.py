"""The fast path: as much as a CPU can check, and the rest where there is a GPU."""

import random
import re
from pathlib import Path
from unittest import mock

import pytest
import torch
import torchaudio
from support.project import QUICK, TINY
from support.sounds import scores_in, write_classes
from torch import nn

from rotorear.config import load_settings
from rotorear.detectors.network import train_briefly
from rotorear.errors import RotorearError
from rotorear.model import Conv, WaveNet
from rotorear.ops import _as_matmul as as_on_a_gpu
from rotorear.runtime import device
from rotorear.runtime.randomness import seeded
from rotorear.runtime.torchstate import plain_torch
from rotorear.training import Checkpoints, Run, TrainingConfig

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def trained(*, on=CPU, disturb=lambda x: x, accumulate=1, **settings):
    """Each step's loss, as a tensor kept to the end, and then the weights."""
    config = load_settings(**{"epochs": 2, "precision": "fp32"} | settings).pick(TrainingConfig)
    with seeded(0, on), plain_torch(on, grad=True):
        network, run, losses = WaveNet(4, 20, blocks=1).to(on), Run(config, on, 1), []
        optimiser = torch.optim.SGD(network.parameters(), 0.01)
        loss_of = run.accelerate(lambda x: network.errors(disturb(x), None, None).mean())
        for _ in run.epochs(network, optimiser):
            for step, size in enumerate((5, 5, 5, 2), 1):
                losses.append(loss_of(torch.randn(size, 20, 4).to(on)))
                losses[-1].backward()
                if step % accumulate == 0:
                    optimiser.step()
                    optimiser.zero_grad()
        return torch.cat([torch.stack(losses), *(x.flatten() for x in network.parameters())]).cpu()


@pytest.fixture
def compile_with(monkeypatch):
    """Swaps the compiler's backend, since the real one takes many seconds to start."""
    real = torch.compile

    def swap(backend, **options):
        torch.compiler.reset()
        monkeypatch.setattr(
            torch,
            "compile",
            lambda f, mode, dynamic: real(f, dynamic=dynamic, backend=backend, **options),
        )

    return swap


def test_the_baseline_is_one_graph_for_all_batches_and_seeds(compile_with):
    graphs = []
    compile_with(lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    for seed in range(3):
        torch.testing.assert_close(trained(compile=True, seed=seed), trained())
    assert len(graphs) == 1


def test_a_compiled_step_leaves_autograd_no_gradient_to_reorder(compile_with, monkeypatch):
    compile_with("aot_eager")
    monkeypatch.setattr(Conv, "forward", lambda conv, x: as_on_a_gpu(x, conv.weight, conv.bias, 1))
    network = WaveNet(4, 20, blocks=1)
    run = Run(load_settings(compile=True).pick(TrainingConfig), CPU, 1)
    loss = run.accelerate(network.errors)(torch.randn(2, 20, 4), None, None).mean()
    gradients = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    assert all(gradient.is_contiguous() for gradient in gradients)


def test_a_sweep_compiles_more_designs_than_pytorch_would_keep(compile_with):
    graphs = []
    compile_with(lambda graph, _: graphs.append(graph) or graph)
    for size in range(1, 13):
        config = load_settings(batch_size=size, compile=True).pick(TrainingConfig)
        Run(config, CPU, 100).accelerate(lambda x: x.sin())(torch.ones(size))
    assert len(graphs) == 12


def test_outputs_and_gradients_outlive_a_graph_that_reuses_their_memory(monkeypatch):
    def as_a_cuda_graph(function, **_):
        owned = []

        def replay(x):
            for tensor in owned:
                tensor.data.fill_(torch.nan)
            loss = function(x)
            owned[:] = [loss]
            for weight in function.__closure__[1].cell_contents.parameters():
                weight.register_post_accumulate_grad_hook(lambda w: owned.append(w.grad))
            return loss

        return replay

    monkeypatch.setattr(torch, "compile", as_a_cuda_graph)
    torch.testing.assert_close(trained(compile=True, accumulate=2), trained(accumulate=2))


NEED_THE_HOST = {
    "masking": torchaudio.transforms.FrequencyMasking(8),
    "random": lambda x: x + random.random(),
    "item": lambda x: x + x.mean().item(),
    "if": lambda x: x + 1 if x.mean() > 0 else x,
}


@pytest.mark.parametrize("name", NEED_THE_HOST)
def test_host_randomness_and_values_are_not_frozen(compile_with, name):
    compile_with("eager")
    options = {"disturb": NEED_THE_HOST[name]}
    torch.testing.assert_close(trained(compile=True, **options), trained(**options))


def test_training_goes_on_when_the_compiler_fails(compile_with, plain_log):
    def broken(graph, inputs):
        raise RuntimeError("no C compiler\nand a long story")

    compile_with(broken)
    assert torch.equal(trained(compile=True), trained())
    said = [record.message for record in plain_log.records if record.name.startswith("rotorear")]
    assert said == ["Training goes on without torch.compile, which failed: no C compiler"]


def test_an_error_of_the_network_is_not_blamed_on_the_compiler(compile_with, plain_log):
    compile_with("eager")
    with pytest.raises(RuntimeError, match="shape"):
        trained(compile=True, disturb=lambda x: x.reshape(7))
    assert not any("torch.compile" in line for line in plain_log.messages)


@pytest.mark.parametrize(
    ("on", "settings", "runs", "mode"),
    [
        (GPU, {}, 1, "reduce-overhead"),
        (GPU, {"eager": True}, 1, "none"),
        (GPU, {"epochs": 5}, 1, "none"),
        (GPU, {"epochs": 5}, 10, "reduce-overhead"),
        (GPU, {"epochs": 1, "compile": True}, 1, "reduce-overhead"),
        (CPU, {}, 10, "none"),
        (CPU, {"compile": True}, 1, None),
    ],
)
def test_it_compiles_where_a_run_or_sweep_is_long_enough(monkeypatch, on, settings, runs, mode):
    monkeypatch.setattr(torch, "compile", compiler := mock.Mock())
    config = load_settings(precision="fp32", **settings).pick(TrainingConfig)
    run = Run(config, CPU, 5400, Checkpoints(None, similar_runs=runs))
    run.device = on
    run.accelerate(nn.Identity())
    assert (compiler.call_args.kwargs["mode"] if compiler.called else "none") == mode


def test_the_small_networks_are_not_compiled_however_long_they_train(monkeypatch):
    monkeypatch.setattr(torch, "compile", compiler := mock.Mock())
    monkeypatch.setattr("rotorear.detectors.network.train", train := mock.Mock())
    config = load_settings(compile=True).pick(TrainingConfig)
    train_briefly(nn.Linear(1, 1), None, [], config, None, steps=10**4, peak=1)
    run = Run(train.call_args.args[3], CPU, train.call_args.kwargs["draws"])
    run.device = GPU
    run.accelerate(nn.Identity())
    assert not compiler.called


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
@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize("name", ["nothing", "random", "item"])
def test_real_cuda_graphs_train_like_the_cpu(plain_log, name, accumulate):
    options = {"disturb": NEED_THE_HOST.get(name, lambda x: x), "accumulate": accumulate}
    compiled = trained(on=GPU, compile=True, **options)
    torch.testing.assert_close(compiled, trained(**options), rtol=1e-3, atol=1e-3)
    assert not any("without torch.compile" in line for line in plain_log.messages)


@needs_gpu
def test_memory_does_not_grow_over_a_sweep():
    reserved = []
    for seed in range(20):
        trained(on=GPU, compile=True, seed=seed)
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] <= 1.5 * reserved[2]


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
    out = cli.ok("classify", "eval", write_classes(Path("held-out"), 100), "--model", "m.pth").out
    assert float(re.search(r"^both +(\S+)", out, re.MULTILINE)[1]) > 90
