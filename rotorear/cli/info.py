"""The command that says what a model file is. It works without the detector's code."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from rotorear.cli.enroll import describe_hearing
from rotorear.cli.flags import command, flag, switch
from rotorear.errors import RotorearError, listing


@command(
    flag("model", "MODEL", Path, "any .pth or .onnx model"),
    switch("--all", "name every clip that it learnt from"),
)
def info(arguments: Namespace) -> None:
    """Say what a model is, and what it learnt from."""
    if not (path := arguments.model).is_file():
        raise RotorearError(f"There is no model at {path}.")
    if path.suffix.lower() == ".onnx":
        from rotorear.storage.onnxfile import open_onnx

        content, form = open_onnx(path.read_bytes(), path)[1], "exported to ONNX"
    else:
        from rotorear.storage.modelfile import read_model

        version = (content := read_model(path))["rotorear_format"]
        form = f"model format {version}" if version else "an official checkpoint"
    written = datetime.fromtimestamp(path.stat().st_mtime)
    print(f"{path}: {form}, {path.stat().st_size / 1e6:.1f} MB, written {written:%Y-%m-%d %H:%M}.")
    print(*_describe(content, None if arguments.all else 5), sep="\n")


def _describe(content: dict[str, Any], max_names: int | None) -> Iterator[str]:
    settings, names = dict(content["settings"]), list(content.get("trained_on", ()))
    detector = settings.pop("detector", None)
    if enrolment := content.get("enrolment"):
        yield from _describe_enrolment(enrolment, detector)
        names = list(enrolment["calibration"]["held_out"])
    elif detector:
        yield f"A {detector} detector, for `rotorear eval` and `test`."
        if detector == "fused" and "state" in content:
            members = [member["settings"]["detector"] for member in content["state"]["members"]]
            yield f"Its members are {', '.join(members)}."
        directions = defaultdict(list)
        conditions = content.get("conditions") or content.get("state", {}).get("conditions", ())
        for condition in conditions:
            drone, direction = condition.values() if isinstance(condition, dict) else condition
            directions[drone].append(direction)
        for drone in filter(None, directions):
            yield f"It knows drone {drone}: {', '.join(directions[drone])}."
    else:
        yield f"A classifier of {', '.join(settings.pop('classes'))}, for `rotorear classify`."
    if names:
        unit = "recordings" if enrolment else "clips"
        yield f"It learnt from {len(names):,} {unit}:{listing(names, max_names)}"
    else:
        yield "It does not record what it learnt from."
    if losses := content.get("history"):
        yield f"Its loss went from {losses[0]:.5g} to {losses[-1]:.5g} in {len(losses)} epochs."
    if settings:
        yield f"Settings: {', '.join(f'{key} {value}' for key, value in settings.items())}."


def _describe_enrolment(enrolment: dict[str, Any], detector: str) -> Iterator[str]:
    from rotorear.monitor.logbook import model_id
    from rotorear.monitor.threshold import Calibration

    calibration = Calibration(**enrolment["calibration"])
    speed = f", at {enrolment['rpm']:,.0f} RPM" if enrolment.get("rpm") else ""
    identity = model_id(calibration)
    yield f"An enrolment ({identity}) with the {detector} detector, for `rotorear scan`."
    yield f"It heard {calibration.seconds / 60:.1f} minutes of steady flight{speed}."
    rate = 100 * calibration.false_alarm_rate
    yield f"Its threshold is {calibration.threshold:.3g}, aiming at {rate:g}% false alarms."
    if limits := enrolment.get("limits"):
        yield f"Limits: {', '.join(f'{name} {limit:.3g}' for name, limit in limits.items())}."
    if hearing := describe_hearing(enrolment.get("smallest_faults", {})):
        yield hearing
