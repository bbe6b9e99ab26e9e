"""Every form of the network's operations against torch.nn, in values and in gradients.

Without a GPU, the Triton kernels run in Triton's interpreter and are compiled for GPUs unseen.
"""

import contextlib
import functools
import importlib.util
import json
import os
import subprocess
import sys
from unittest import mock

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.project import ROOT
from torch.nn import functional as F

from rotorear import ops
from rotorear.model import WaveNet
from rotorear.ops import winograd

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
shapes = st.tuples(st.integers(1, 5), st.integers(1, 21), st.integers(2, 9))


def layer_norm(x, weight, bias):
    return F.layer_norm(x.mT, weight.shape, weight, bias).mT


def conv(x, weight, bias, dilation):
    padded = F.pad(x.mT, ((weight.shape[2] - 1) * dilation, 0))
    return F.conv1d(padded, weight, bias, dilation=dilation).mT


def our_norm(x, weight, bias):
    return ops.scale(ops.standardise(x), weight, bias)


def assert_alike(ours, reference, sizes, *, on="cpu", dtype=torch.float32, tolerance=1e-4):
    """Compare with float64, on an input that is not contiguous. Return our result's graph node."""
    torch.manual_seed(0)
    x, *parameters = (torch.randn(size) + 0.5 for size in sizes)
    inputs = [x.mT.contiguous().mT.to(dtype), *parameters]
    own = [tensor.to(on).requires_grad_() for tensor in inputs]
    exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
    result, expected = ours(*own), reference(*exact)
    dy = torch.randn(expected.mT.shape).mT.to(dtype)
    found = result, *torch.autograd.grad(result, own, dy.to(on))
    wanted = expected, *torch.autograd.grad(expected, exact, dy.double())
    for value, truth in zip(found, wanted, strict=True):
        slack = tolerance * max(1, float(truth.detach().abs().max()))
        torch.testing.assert_close(value.cpu().double(), truth, rtol=0, atol=slack)
    return result.grad_fn


def assert_convolves(ours, shape, taps, dilation, **options):
    ours, reference = (functools.partial(form, dilation=dilation) for form in (ours, conv))
    assert_alike(ours, reference, [shape, (3, shape[2], taps), (3,)], **options)


@contextlib.contextmanager
def as_on_a_gpu():
    with mock.patch.object(ops, "_on_gpu", return_value=True), ops.triton_kernels(True):
        yield


@given(shapes)
def test_the_plain_norm(shape):
    assert_alike(our_norm, layer_norm, [shape, shape[:0:-1], shape[:0:-1]])


@given(shapes, st.integers(1, 4), st.integers(1, 8))
def test_the_plain_convolutions(shape, taps, dilation):
    for form in (ops._as_convolution, ops._as_matmul):
        assert_convolves(form, shape, taps, dilation)


@given(shapes, st.integers(1, 8))
def test_winograds_convolution(shape, dilation):
    def ours(x, weight, bias, dilation):
        return winograd.causal_conv(x, weight, dilation) + bias

    assert_convolves(ours, shape, 3, dilation, tolerance=1e-5)


def test_the_baseline_takes_winograds_form_in_fp32_only():
    network, x = WaveNet(128, 63), torch.randn(16, 63, 128)
    with mock.patch.object(winograd, "causal_conv", wraps=winograd.causal_conv) as used:
        torch.testing.assert_close(network(x)[:1], network(x[:1]), rtol=0, atol=1e-4)
        with torch.autocast("cpu", torch.bfloat16):
            network(x)
    assert used.call_count == 6


@needs_triton
@settings(max_examples=8)
@given(shapes, st.just(torch.float32))
@example((35, 3, 50), torch.float32)  # more clips and places than one tile holds
@example((2, 63, 140), torch.float32)  # several chunks
@example((2, 63, 140), torch.bfloat16)
def test_the_norms_kernels(shape, dtype):
    options = {"on": DEVICE, "dtype": dtype, "tolerance": 1e-4 if dtype == torch.float32 else 0.03}
    with as_on_a_gpu():
        node = assert_alike(our_norm, layer_norm, [shape, shape[:0:-1], shape[:0:-1]], **options)
    assert type(node).__name__ == "ScaleBackward"


@needs_triton
def test_a_constant_clip_standardises_to_zeros():
    with as_on_a_gpu():
        y = ops.standardise(torch.full((2, 63, 128), 0.7, device=DEVICE, requires_grad=True))
    assert type(y.grad_fn).__name__ == "StandardiseBackward"
    assert y.abs().max() < 1e-3


@needs_triton
@settings(max_examples=12)
@given(shapes, st.integers(2, 4), st.integers(1, 8))
@example((3, 15, 140), 3, 4)
def test_the_taps_kernels(shape, taps, dilation):
    with as_on_a_gpu():
        assert_convolves(ops.causal_conv, shape, taps, dilation, on=DEVICE)


@needs_triton
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.2)])
def test_the_network_has_the_same_gradients_through_the_kernels(bf16, tolerance):
    def gradients(device, bf16):
        torch.manual_seed(0)
        network, x = WaveNet(4, 20).to(device), torch.randn(3, 20, 4).to(device)
        with torch.autocast(device.type, torch.bfloat16, bf16):
            loss = (network(x) - x[:, 15:]).square().mean()
        loss.backward()
        return torch.cat([p.grad.flatten() for p in network.parameters() if p.grad is not None])

    expected = gradients(torch.device("cpu"), False)
    with as_on_a_gpu():
        error = (gradients(DEVICE, bf16).cpu() - expected).norm() / expected.norm()
    assert 0 < error < tolerance


@needs_triton
@pytest.mark.parametrize("capability", [80, 90])
def test_a_training_run_compiles_each_kernel_once_and_without_spills(capability, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, ROOT / "tests/support/compile_kernels.py", str(capability)]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    kernels = json.loads(ran.stdout)
    assert len(kernels) == len({kernel["name"] for kernel in kernels}) == 7
    assert all(kernel["vectorised"] and not kernel["spills"] for kernel in kernels), kernels
