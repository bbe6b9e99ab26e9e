"""The command that says whether, and how fast, training works on this computer."""

import importlib.util
import logging
import platform
import sys
from argparse import Namespace

from rotorear.cli.flags import command, setting_flags, settings_from, switch
from rotorear.errors import RotorearError
from rotorear.runtime.version import __version__

_LIBRARIES = ("torch", "triton", "numpy", "av", "xgboost", "xgboost-cpu")


@command(
    switch("--quick", "leave out --compile, which is slow to start"),
    setting_flags("device", "gpu", "precision", "batch_size", "n_mels"),
    epilog="Exit code: 0 if training will work, else 1.",
)
def doctor(arguments: Namespace) -> int:
    """Check the installation, and time each way of training that can run here."""
    settings = settings_from(arguments)
    import torch

    from rotorear.runtime.installation import listed_gpus, nccl_problem, version_of

    log = logging.getLogger("rotorear")
    log.handlers = [logging.StreamHandler(sys.stdout)]  # all in one piece, for a bug report
    print(f"rotorear {__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(", ".join(f"{name} {version_of(name)}" for name in _LIBRARIES if version_of(name)))
    print(f"CUDA {torch.version.cuda or 'not built in'}, {torch.get_num_threads()} CPU threads")
    for gpu in listed_gpus():
        print(f"{gpu.name}: sm_{gpu.capability}, driver {gpu.driver}")
    for problem in filter(None, [nccl_problem(), _xgboost_problem()]):
        print(problem)
    try:
        from rotorear.detectors.timing import time_training

        for line in time_training(settings, with_compile=not arguments.quick):
            print(line, flush=True)
    except Exception as error:  # whatever it is, it belongs in the report
        print(
            f"Training will not work: {error if isinstance(error, RotorearError) else repr(error)}"
        )
        return 1
    return 0


def _xgboost_problem() -> str:
    from rotorear.classify.members import import_xgboost

    try:
        if importlib.util.find_spec("xgboost"):
            import_xgboost()
    except Exception as error:
        return str(error)
    return ""
