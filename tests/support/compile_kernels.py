"""Compile the kernels of the baseline's bf16 steps for a GPU that need not be there.

Every launch goes through Triton's own argument binding and compiler, and stops short of running.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from rotorear import ops
from rotorear.model import WaveNet

driver = mock.Mock()
driver.get_current_device.return_value = 0
driver.get_current_target.return_value = GPUTarget("cuda", int(sys.argv[1]), 32)
triton.runtime.driver.set_active(driver)
compiled, run = {}, triton.JITFunction.run


def compile_only(kernel, *arguments, grid, warmup, **options):
    binary = run(kernel, *arguments, grid=grid, warmup=True, **options)
    compiled[binary.hash] = binary


def describe(binary):
    with tempfile.TemporaryDirectory() as folder:
        (cubin := Path(folder, "kernel.cubin")).write_bytes(binary.asm["cubin"])
        tool = triton.knobs.nvidia.cuobjdump.path
        usage = subprocess.check_output([tool, "-res-usage", cubin], text=True)
    return {
        "name": binary.name,
        "vectorised": "ld.global.v4" in binary.asm["ptx"],
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spills": int(re.search(r"STACK:(\d+)", usage)[1]),
    }


triton.JITFunction.run = compile_only
ops._on_gpu = lambda x: True
network = WaveNet(128, 63)
for clips in (16, 3):  # Triton tells multiples of 16 from other sizes: a full batch, and the last
    with torch.autocast("cpu", torch.bfloat16), ops.triton_kernels(True):
        prediction = network(torch.zeros(clips, 63, 128))
    prediction.sum().backward()
print(json.dumps([describe(binary) for binary in compiled.values()]))
