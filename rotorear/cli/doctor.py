"""The command that says whether, and how fast, training works on this computer."""

import importlib.util
import logging
import platform
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import astuple, replace

from rotorear.cli.flags import add_settings, settings_from
from rotorear.config import Settings
from rotorear.errors import RotorearError
from rotorear.runtime.version import __version__

_LIBRARIES = ("torch", "torchaudio", "triton", "numpy", "av", "xgboost", "xgboost-cpu")


def doctor(parser: ArgumentParser) -> None:
    """Check the installation, and time each way of training that can run here."""
    parser.epilog = "Exit code: 0 if training will work, else 1."
    parser.add_argument(
        "--quick", action="store_true", help="leave out --compile, which is slow to start"
    )
    add_settings(parser, ["device", "gpu", "precision", "batch_size", "n_mels"])
    parser.set_defaults(action=_run)


def _run(arguments: Namespace) -> int:
    settings = settings_from(arguments)
    import torch

    from rotorear.runtime.installation import listed_gpus, nccl_problem, version_of

    log = logging.getLogger("rotorear")
    log.handlers = [logging.StreamHandler(sys.stdout)]  # all in one piece, for a bug report
    print(f"rotorear {__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(", ".join(f"{name} {own}" for name in _LIBRARIES if (own := version_of(name))))
    print(f"CUDA {torch.version.cuda or 'not built in'}, {torch.get_num_threads()} CPU threads")
    for gpu in listed_gpus():
        print(f"{gpu.name}: sm_{gpu.capability}, driver {gpu.driver}")
    for problem in filter(None, [nccl_problem(), _xgboost_problem()]):
        print(problem)
    try:
        print(_time_paths(settings, compile=not arguments.quick))
    except Exception as error:  # whatever it is, it belongs in the report
        print(
            f"Training will not work: {error if isinstance(error, RotorearError) else repr(error)}"
        )
        return 1
    return 0


def _xgboost_problem() -> str:
    from rotorear.classify.trees import import_xgboost

    try:
        if importlib.util.find_spec("xgboost"):
            import_xgboost()
    except Exception as error:
        return str(error)
    return ""


def _time_paths(settings: Settings, *, compile: bool) -> str:
    import torch

    from rotorear.detectors.base import new_detector
    from rotorear.runtime.device import choose_device, trains_in_bf16
    from rotorear.runtime.randomness import seeded
    from rotorear.runtime.torchstate import plain_torch
    from rotorear.training.diagnosis import path_choices, time_steps

    device = choose_device(settings)
    bf16 = trains_in_bf16(settings.precision, device)
    detector = new_detector(replace(settings, detector="wavenet", params={}), device)
    print(f"\nThe WaveNet in {'bf16' if bf16 else 'fp32'}, in batches of {settings.batch_size}:")
    print(f"{'path':15} {'to start':>9} {'a step':>11} {'from eager':>11}", flush=True)

    def loss(log_mel: torch.Tensor) -> torch.Tensor:
        return detector.score_windows(log_mel, []).mean()

    for name, paths in path_choices(device, compile=compile).items():
        with seeded(settings.seed, device), plain_torch(device, grad=True):
            detector.build_networks()
            noise = 0.05 * torch.randn(settings.batch_size, detector.settings.window, device=device)
            timing = time_steps(
                detector.to(device), loss, detector.front_end(noise), paths, bf16=bf16
            )
        if timing:
            start, step, distance = astuple(timing)
            print(f"{name:15} {start:7.1f} s {1000 * step:8.2f} ms {distance:11.1e}", flush=True)
        else:
            print(f"{name:15} fails its check, so training would go on without it", flush=True)
    return f"Training will work, on the {'GPU' if device.type == 'cuda' else 'CPU'}."
