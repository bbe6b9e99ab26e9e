"""A stand-in for a GPU's separate memory, to catch tensors that are on the wrong device.

Its tensors report the `meta` device and hold their values on the CPU. As with CUDA, they mix only
with each other and with scalars, and reach NumPy only through `.cpu()`.
"""

import contextlib

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, CPU = torch.device("meta"), torch.device("cpu")


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=DEVICE, **layout
        )
        self.held = values
        return self

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


def _run(function, args, kwargs):
    name = function.overloadpacket.__name__
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    remote = any(isinstance(tensor, Remote) for tensor in tensors)
    if remote and name != "copy_":
        indices = set(map(id, args[1])) if name in ("index", "index_put_") else ()
        for tensor in tensors:
            free = isinstance(tensor, Remote) or (id(tensor) in indices) or not tensor.dim()
            assert free, f"{function} mixes devices"
    if kwargs.get("device"):
        remote, kwargs = kwargs["device"] == DEVICE, kwargs | {"device": CPU}
    args_here, kwargs_here = tree_map_only(Remote, lambda tensor: tensor.held, (args, kwargs))
    result = function(*args_here, **kwargs_here)
    if args and result is args_here[0] and name.endswith("_"):
        if remote and torch.Tag.inplace_view in function.tags:
            with no_dispatch():
                args[0].as_strided_(result.shape, result.stride(), result.storage_offset())
        return args[0]
    return tree_map_only(torch.Tensor, Remote, result) if remote else result


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class _HostValues(TorchFunctionMode):
    """These bypass the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.tensor and kwargs.get("device") == DEVICE:
            return Remote(function(*args, **kwargs | {"device": CPU}))
        if function is torch.Tensor.new_tensor and isinstance(args[0], Remote):
            return Remote(args[0].held.new_tensor(*args[1:]))
        if function is torch.Tensor.tolist:
            return args[0].cpu().tolist()
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(i) if isinstance(i, list) else i for i in index)
            args = args[0], index, *args[2:]
        return function(*args, **kwargs)


@contextlib.contextmanager
def second_device():
    with _HostValues(), _Operations():
        yield DEVICE
