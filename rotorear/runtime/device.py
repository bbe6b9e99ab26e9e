"""Which device to run on, and what it can do."""

import logging
import warnings

import torch
from torch import Tensor

from rotorear.config import Settings
from rotorear.errors import RotorearError
from rotorear.runtime.installation import unreachable_gpu_problem, unsupported_gpu_problem

log = logging.getLogger(__name__)


def choose_device(settings: Settings) -> torch.device:
    if settings.device == "cpu":
        return torch.device("cpu")
    with warnings.catch_warnings(action="ignore"):  # of an old driver, which is explained below
        available = torch.cuda.is_available()
    if not available:
        problem = unreachable_gpu_problem()
    else:
        index = int(settings.device.partition(":")[2] or settings.gpu)
        if index >= (count := torch.cuda.device_count()):
            present = ", ".join(f"{i} ({torch.cuda.get_device_name(i)})" for i in range(count))
            raise RotorearError(f"There is no GPU {index}. Choose one with --gpu: {present}.")
        if not (problem := unsupported_gpu_problem(index)):
            log.info("Running on GPU %d (%s).", index, torch.cuda.get_device_name(index))
            return torch.device("cuda", index)
    if settings.device != "auto":
        problem = problem or "PyTorch finds no CUDA GPU here."
        raise RotorearError(f"--device {settings.device}: {problem}")
    if problem:
        log.warning("%s Until then rotorear runs on the CPU, where training is slow.", problem)
    else:
        log.info("No CUDA GPU found: running on the CPU.")
    return torch.device("cpu")


def trains_in_bf16(precision: str, device: torch.device) -> bool:
    if device.type != "cuda" or precision == "fp32":
        return precision == "bf16"
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    if precision == "bf16" and not native:
        raise RotorearError("This GPU has no bf16. Use --precision fp32, or leave the flag out.")
    return bool(native)


def batch_size(device: torch.device) -> int:
    """Windows to process at once, outside training. A CPU is quickest within its caches."""
    return 256 if device.type == "cuda" else 32


def storage_device(size: int, device: torch.device) -> torch.device:
    """Where so many bytes of data go: on the GPU if they leave half of it free, else the host."""
    fits = device.type != "cuda" or 2 * size < torch.cuda.mem_get_info(device)[0]
    return device if fits else torch.device("cpu")


def allocate(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Room for a data set, in its `storage_device`."""
    size = torch.Size(shape).numel() * dtype.itemsize
    return torch.empty(shape, dtype=dtype, device=storage_device(size, device))
