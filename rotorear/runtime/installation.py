"""Libraries and drivers that do not go together: each problem's cause, and its remedy."""

import importlib.metadata
import os
import subprocess
import warnings
from typing import NamedTuple

import torch

_LEAST_DRIVERS = {12: 525, 13: 580}  # by CUDA's major version
_CUDA_12_GPUS, _CUDA_13_GPUS = range(50, 100), range(75, 1000)  # by compute capability
_PIP = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl"


class Gpu(NamedTuple):
    name: str
    driver: int
    capability: int  # 61 for sm_61


def listed_gpus() -> list[Gpu]:
    """The driver's own list, which has the GPUs that PyTorch cannot reach."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True)
        rows = [line.rsplit(", ", 2) for line in listing.stdout.splitlines()]
        return [Gpu(name, int(v.split(".")[0]), round(10 * float(cc))) for name, v, cc in rows]
    except OSError, subprocess.SubprocessError, ValueError:
        return []


def unreachable_gpu_problem() -> str:
    """Why PyTorch finds no GPU on a computer that has one. Empty if it has none, or hides it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (gpus := listed_gpus()):
        return ""
    gpu, cuda = gpus[0], torch.version.cuda
    if cuda is None:
        return (
            f"This PyTorch is built without CUDA, so it cannot use the {gpu.name}. {_remedy(gpu)}"
        )
    if gpu.driver < (needed := _LEAST_DRIVERS.get(int(cuda.split(".")[0]), 0)):
        cause = f"PyTorch's CUDA {cuda} needs NVIDIA driver {needed}, and the {gpu.name} has"
        return f"{cause} {gpu.driver}. {_remedy(gpu)}"
    return f"PyTorch cannot reach the {gpu.name}. Check CUDA_VISIBLE_DEVICES, or restart."


def unsupported_gpu_problem(index: int) -> str:
    """Why PyTorch cannot run on a GPU that it finds. Empty if it can."""
    with warnings.catch_warnings(action="ignore"):  # PyTorch's long warning is replaced below
        major, minor = torch.cuda.get_device_capability(index)
    capability, built = 10 * major + minor, torch.cuda.get_arch_list()
    # A binary serves later GPUs of its generation, and PTX ("compute") serves all later ones.
    if not torch.version.cuda or any(
        (number := int(code.rstrip("af"))) <= capability
        and (kind == "compute" or number // 10 == major)
        for kind, code in (arch.split("_") for arch in built)
    ):
        return ""
    driver = max((listed.driver for listed in listed_gpus()), default=1000)
    gpu = Gpu(torch.cuda.get_device_name(index), driver, capability)
    cause = f"The {gpu.name} is sm_{capability}, and this PyTorch is built for {', '.join(built)}."
    return f"{cause} {_remedy(gpu)}"


def _remedy(gpu: Gpu) -> str:
    if gpu.capability < _CUDA_12_GPUS.start:
        return "No current build supports it."
    fits_cuda_13 = gpu.capability in _CUDA_13_GPUS and gpu.driver >= _LEAST_DRIVERS[13]
    cuda = 12 if gpu.capability in _CUDA_12_GPUS and not fits_cuda_13 else 13
    build, driver = {12: "cu126", 13: "cu130"}[cuda], _LEAST_DRIVERS[cuda]
    first = f"Update the driver to {driver} or later, and run" if gpu.driver < driver else "Run"
    return f"{first} `{_PIP}/{build}`."


def nccl_problem() -> str:
    """Two NCCL wheels write the same libnccl.so.2, and the later one wins."""
    wheels = {name: version_of(name) for name in ("nvidia-nccl-cu12", "nvidia-nccl-cu13")}
    if not all(wheels.values()) or not torch.version.cuda:
        return ""
    wanted = f"nvidia-nccl-cu{torch.version.cuda.split('.')[0]}"
    return (
        f"{' and '.join(wheels)} overwrite each other's library; xgboost brings the first. Run "
        f"`pip uninstall xgboost {' '.join(wheels)}`, then "
        f"`pip install xgboost-cpu {wanted}=={wheels.get(wanted)}`."
    )


def version_of(distribution: str) -> str:
    """Empty if it is not installed."""
    return next((d.version for d in importlib.metadata.distributions(name=distribution)), "")
