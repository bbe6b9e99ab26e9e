"""A fitted detector as an ONNX file, from audio to score."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from rotorear.clips import Condition
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError
from rotorear.runtime.torchstate import plain_torch
from rotorear.storage.files import replace_keeping_earlier
from rotorear.storage.onnxfile import open_onnx, to_onnx
from rotorear.storage.outputs import ONNX, prepare_outputs

_TOLERANCE = 1e-2  # of a score: ONNX Runtime's FFT is less exact than torch's


def export_onnx(detector: Detector, path: Path) -> None:
    """Write the file, once it has given the detector's own scores under every condition."""
    prepare_outputs((path, ONNX))
    conditions, probe = detector.trained_conditions, torch.from_numpy(detector.probe_audio())
    description = {
        "settings": asdict(detector.settings),
        "window": detector.settings.window,
        "trained_on": list(detector.trained_on),
        "conditions": [condition._asdict() for condition in conditions],
    }
    with plain_torch(detector.device):
        examples = {"audio": probe, "condition": torch.tensor(0)}
        content = to_onnx(detector, examples, ["score"], description)
        session, audio = open_onnx(content, path)[0], torch.cat([probe, probe[:1] + probe[1:]])
        rows = detector.front_end(audio)
        for number, condition in enumerate(conditions or [Condition()]):
            [exported] = session.run(None, {"audio": audio.numpy(), "condition": np.array(number)})
            expected = detector.score_windows(rows, [condition] * len(rows)).numpy()
            tolerance = _TOLERANCE * abs(expected).max()
            if exported.shape != expected.shape or abs(exported - expected).max() > tolerance:
                raise RotorearError(
                    "The exported model gives other scores, so it is not written. Only a "
                    "CalibratedDetector's scores can depend on the drone and direction there."
                )
    replace_keeping_earlier(path, content)
