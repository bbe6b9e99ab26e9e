"""The command that writes a model for other programs."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from rotorear.cli.flags import command, flag, model_flag, setting_flags, settings_from
from rotorear.errors import RotorearError


@command(
    flag("out", "FILE", Path, "the file to write"),
    model_flag("[the one in --model-dir]", required=False),
    setting_flags("detector", "members", "model_dir", "model_path"),
)
def export(arguments: Namespace) -> None:
    """Write a model for ONNX Runtime (FILE.onnx), or a WaveNet for the official code."""
    settings, out = settings_from(arguments), arguments.out
    import torch

    from rotorear.detectors.saving import load_model
    from rotorear.storage.modelfile import read_model

    path = arguments.model or settings.model_file
    if out.exists() and path.exists() and out.samefile(path):
        raise RotorearError(f"{out} is the model itself. Choose another name for the output.")
    if out.suffix.lower() == ".onnx" and "enrolment" in read_model(path):
        from rotorear.monitor.export import export_monitor
        from rotorear.monitor.monitor import read_monitor

        export_monitor(read_monitor(path, replace(settings, device="cpu")), out)
        print(f"Wrote {out}. `rotorear scan --model {out}` runs it without torch.")
        return
    detector = load_model(path, settings, torch.device("cpu"))
    if out.suffix.lower() == ".onnx":
        from rotorear.detectors.export import export_onnx

        export_onnx(detector, out)
        config = detector.settings
        print(f"Wrote {out}. It takes {config.window} samples at {config.sr} Hz.")
    else:
        from rotorear.detectors.official import export_official

        print(f"Wrote {out}. Its features are {export_official(detector, out)}")
