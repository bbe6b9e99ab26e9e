"""An enrolment as one ONNX file: from audio to each window's figures, and the rules to judge by."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from rotorear.errors import RotorearError
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.onnxmodel import OnnxModel
from rotorear.monitor.records import FIGURES
from rotorear.monitor.torchmodel import TorchModel
from rotorear.runtime.torchstate import plain_torch
from rotorear.storage.files import replace_keeping_earlier
from rotorear.storage.onnxfile import to_onnx
from rotorear.storage.outputs import ONNX, prepare_outputs

_TOLERANCE = 1e-2  # ONNX Runtime's FFT is less exact than torch's


def export_monitor(monitor: Monitor, path: Path) -> None:
    """Write the file, once it has given the model's own figures. The model must be on the CPU."""
    if not isinstance(model := monitor.model, TorchModel):
        raise RotorearError(
            "This enrolment is from an earlier release, whose rules do not export. Enrol again."
        )
    prepare_outputs((path, ONNX))
    first, probe = model.detectors[0], model.orders.probe_audio()
    description = {
        "settings": asdict(first.settings),
        "window": first.settings.window,
        "figures": FIGURES,
        "enrolment": monitor.enrolment(),
    }
    with plain_torch(first.device):
        content = to_onnx(
            model, {"audio": torch.from_numpy(probe)}, ["figures", "profiles"], description
        )
    audio = np.concatenate([probe, probe[:1] + probe[1:]])
    exported, expected = OnnxModel(content, path).measure(audio)[0], model.measure(audio)[0]
    # The other figures follow from an argmax, which has near ties on this made-up sound.
    for name in ("score", "hiss", "rattle", "envelope_similarity", "level"):
        if not np.allclose(exported[name], expected[name], _TOLERANCE, _TOLERANCE):
            raise RotorearError("The exported model gives other scores, so it is not written.")
    replace_keeping_earlier(path, content)
