"""A stand-in for CUDA graphs."""

import contextlib
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

NOT_CAPTURABLE = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"}  # need the host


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


def emulate_graphs(monkeypatch):
    """Makes capture work on the CPU. Returns the list that collects the graphs."""
    graphs = []
    for name in ("Stream", "synchronize", "get_sync_debug_mode", "set_sync_debug_mode"):
        monkeypatch.setattr(torch.cuda, name, mock.Mock())
    monkeypatch.setattr(torch.cuda, "default_generators", {None: mock.Mock()})
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, stream: graphs.append(graph) or graph)
    return graphs
