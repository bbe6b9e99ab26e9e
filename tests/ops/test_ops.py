"""Every form of the network's operations against torch.nn, in values and in gradients."""

import functools
from unittest import mock

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from rotorear import ops
from rotorear.model import WaveNet
from rotorear.ops import winograd

shapes = st.tuples(st.integers(1, 5), st.integers(1, 21), st.integers(2, 9))


def layer_norm(x, weight, bias):
    return F.layer_norm(x.mT, weight.shape, weight, bias).mT


def conv(x, weight, bias, dilation):
    padded = F.pad(x.mT, ((weight.shape[2] - 1) * dilation, 0))
    return F.conv1d(padded, weight, bias, dilation=dilation).mT


def our_norm(x, weight, bias):
    return ops.scale(ops.standardise(x), weight, bias)


def assert_alike(ours, reference, sizes, *, tolerance=1e-4):
    """Compare with float64, on an input that is not contiguous."""
    torch.manual_seed(0)
    x, *parameters = (torch.randn(size) + 0.5 for size in sizes)
    inputs = [x.mT.contiguous().mT, *parameters]
    leaves = [tensor.requires_grad_() for tensor in inputs]
    exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
    result, expected = ours(*leaves), reference(*exact)
    dy = torch.randn(expected.mT.shape).mT
    found = result, *torch.autograd.grad(result, leaves, dy)
    wanted = expected, *torch.autograd.grad(expected, exact, dy.double())
    for value, truth in zip(found, wanted, strict=True):
        slack = tolerance * max(1, float(truth.detach().abs().max()))
        torch.testing.assert_close(value.cpu().double(), truth, rtol=0, atol=slack)


def assert_convolves(ours, shape, taps, dilation, **options):
    ours, reference = (functools.partial(form, dilation=dilation) for form in (ours, conv))
    assert_alike(ours, reference, [shape, (3, shape[2], taps), (3,)], **options)


@given(shapes)
def test_the_plain_norm(shape):
    assert_alike(our_norm, layer_norm, [shape, shape[:0:-1], shape[:0:-1]])


@given(shapes, st.integers(1, 4), st.integers(1, 8))
def test_the_plain_convolutions(shape, taps, dilation):
    for form in (ops._as_convolution, ops._as_matmul):
        assert_convolves(form, shape, taps, dilation)


@given(shapes, st.integers(1, 8))
def test_winograds_convolution(shape, dilation):
    assert_convolves(winograd.causal_conv, shape, 3, dilation, tolerance=1e-5)


def test_the_baseline_takes_winograds_form_in_fp32_only():
    network, x = WaveNet(128, 63), torch.randn(16, 63, 128)
    with mock.patch.object(winograd, "causal_conv", wraps=winograd.causal_conv) as used:
        torch.testing.assert_close(network(x)[:1], network(x[:1]), rtol=0, atol=1e-4)
        with torch.autocast("cpu", torch.bfloat16):
            network(x)
    assert used.call_count == 6


def test_under_bf16_the_network_has_nearly_the_same_gradients():
    def gradients(bf16):
        torch.manual_seed(0)
        network, x = WaveNet(4, 20), torch.randn(3, 20, 4)
        with torch.autocast("cpu", torch.bfloat16, bf16):
            loss = network.errors(x, None, None).mean()
        loss.backward()
        return torch.cat([p.grad.flatten() for p in network.parameters() if p.grad is not None])

    assert 0 < (gradients(True) - gradients(False)).norm() / gradients(False).norm() < 0.2
