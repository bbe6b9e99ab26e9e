"""The command that learns one's own drone."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from rotorear.cli.flags import RECORDINGS, command, flag, model_flag, setting_flags, settings_from
from rotorear.config import DEFAULT_FALSE_ALARM_RATE, ENROLMENT_DETECTOR, TRAINING_KEYS
from rotorear.errors import RotorearError, listing

if TYPE_CHECKING:
    from rotorear.monitor.monitor import Monitor

_KEYS = ("detector", "skip_bad", *TRAINING_KEYS, "device", "gpu", "energy")
_RATE_HELP = "the share of healthy recordings that may be flagged, as 0.05 or 5%% [%(default)s]"
_FAULTY_HELP = "recordings of known faults: nothing is learnt, but it says if they would be caught"
_ENOUGH_SECONDS = 120
_OUTLIER_SPREADS = 5


def rate(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


@command(
    RECORDINGS,
    model_flag("the model file to write"),
    flag("--false-alarm-rate", "RATE", rate, _RATE_HELP, default=DEFAULT_FALSE_ALARM_RATE),
    flag("--blades", "N", int, "of a propeller [2]", default=2),
    flag("--rpm", "RPM", float, "the rough speed in flight, if the one that it finds is wrong"),
    flag("--faulty", "PATH", Path, _FAULTY_HELP, nargs="+", default=[]),
    setting_flags(*_KEYS, detector=ENROLMENT_DETECTOR),
)
def enroll(arguments: Namespace) -> None:
    """Learn what your drone sounds like from healthy recordings, and set a threshold."""
    settings = settings_from(arguments)
    from rotorear.audio import expand
    from rotorear.monitor.enrolment import enroll
    from rotorear.runtime.energy import Meter
    from rotorear.storage.outputs import MODEL, prepare_outputs

    paths, faulty = expand(arguments.paths), expand(arguments.faulty)
    if both := {path.resolve() for path in paths} & {path.resolve() for path in faulty}:
        raise RotorearError(f"{min(both)} is given both as healthy and as faulty.")
    prepare_outputs((arguments.model, MODEL))
    with (meter := Meter(settings.energy)).measure("decoding, features and fitting"):
        rotors = {"blades": arguments.blades, "rpm": arguments.rpm}
        monitor = enroll(paths, settings, arguments.false_alarm_rate, **rotors)
    monitor.save(arguments.model)
    print(
        *_describe(monitor),
        *_try_faulty(monitor, faulty),
        *meter.readings,
        f"Saved the model as {arguments.model}.",
        sep="\n",
    )


def _describe(monitor: Monitor) -> Iterator[str]:
    """What was enrolled, what it can hear, and how far that can be relied on."""
    calibration, scores = monitor.calibration, monitor.calibration.held_out
    count, aim = calibration.recordings, f"{100 * calibration.false_alarm_rate:g}%"
    speed = f", at {monitor.rpm:,.0f} RPM" if monitor.rpm else ""
    yield (
        f"Enrolled {calibration.seconds / 60:.1f} minutes of steady flight from {count} "
        f"{'recording' if count == 1 else 'recordings'}{speed}. Held out, it scored "
        f"{min(scores.values()):.3g} to {max(scores.values()):.3g}, against a threshold of "
        f"{calibration.threshold:.3g}."
    )
    yield describe_hearing(monitor.smallest_faults) or (
        "No propeller's lines were heard, so this is taken for a bare motor: it gets no RPM, and "
        "must be recorded in a quiet place. If it has propellers, give --rpm."
    )
    if count == 1 or calibration.seconds < _ENOUGH_SECONDS:
        yield f"Expect over {aim} false alarms without {_ENOUGH_SECONDS} s from several flights."
    elif count < (needed := calibration.recordings_needed):
        yield f"It aims at {aim} false alarms, which takes {needed} recordings to confirm."
    usual = median(scores.values())
    far = usual + max(_OUTLIER_SPREADS * calibration.spread, (max(scores.values()) - usual) / 2)
    far = 0.999 * calibration.threshold if calibration.limits else far
    if odd := [name for name, score in scores.items() if score > far]:
        yield f"These sound unlike the rest. Unless they are healthy, enrol without:{listing(odd)}"


def describe_hearing(smallest_faults: dict[str, float | None]) -> str:
    """Empty if no faults were planted."""
    if not smallest_faults:
        return ""
    level, percent = smallest_faults["imbalance_db"], smallest_faults["slowdown_percent"]
    imbalance = "NO imbalance" if level is None else f"an imbalance of {level} dB against the sound"
    slowdown = "NO slowed rotor" if percent is None else f"the loudest rotor slowed by {percent}%"
    return f"Of faults planted in held-out audio, it catches {imbalance}, and {slowdown}."


def _try_faulty(monitor: Monitor, paths: list[Path]) -> Iterator[str]:
    """Whether recordings that are known to be faulty would be caught."""
    from rotorear.monitor.output import as_text

    missed = [as_text(f) for f in map(monitor.scan, paths) if f.verdict != "anomalous"]
    if paths:
        caught = f"{len(paths) - len(missed)} of {len(paths)} faulty recordings would be caught."
        yield f"{caught} These would not:{listing(missed)}" if missed else caught
