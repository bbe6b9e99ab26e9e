"""Run one script of a checkout of the official baseline, on today's torch and without a GPU.

    python benchmarks/run_official.py CHECKOUT train.py --epochs 3 --train-dir /abs/path

The checkout is not edited. `torchaudio.load`, which now needs TorchCodec and FFmpeg, goes to
soundfile, and `.cuda()` does nothing on a machine that has no GPU. Its loader's workers are
forked, which is quickest, and was Python's default when it was written.
"""

import multiprocessing
import os
import runpy
import sys

import soundfile
import torch
import torchaudio


def load(path: str) -> tuple[torch.Tensor, int]:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return torch.from_numpy(samples.T), rate


def main() -> None:
    checkout, *sys.argv = sys.argv[1:]
    torchaudio.load = load
    multiprocessing.set_start_method("fork")
    if torch.cuda.device_count() == 0:
        for kind in (torch.Tensor, torch.nn.Module):
            setattr(kind, "cuda", lambda self: self)  # noqa: B010
    os.chdir(checkout)
    sys.path.insert(0, os.getcwd())
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
