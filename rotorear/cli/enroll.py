"""The command that learns one's own drone."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rotorear.cli.flags import add_recordings_and_model, add_settings, settings_from
from rotorear.config import DEFAULT_FALSE_ALARM_RATE, ENROLMENT_DETECTOR, TRAINING_KEYS
from rotorear.errors import RotorearError


def rate(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def enroll(parser: ArgumentParser) -> None:
    """Learn what your drone sounds like from healthy recordings, and set a threshold."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        from rotorear.audio import expand
        from rotorear.monitor.describing import describe, describe_trial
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
            *describe(monitor),
            *(describe_trial([monitor.scan(path) for path in faulty]) if faulty else ()),
            *meter.readings,
            f"Saved the model as {arguments.model}.",
            sep="\n",
        )

    add_recordings_and_model(parser, "the model file to write")
    parser.add_argument(
        "--false-alarm-rate",
        metavar="RATE",
        type=rate,
        default=DEFAULT_FALSE_ALARM_RATE,
        help="the share of healthy recordings that may be flagged, as 0.05 or 5%% [%(default)s]",
    )
    parser.add_argument("--blades", metavar="N", type=int, default=2, help="of a propeller [2]")
    parser.add_argument(
        "--rpm", type=float, help="the rough speed in flight, if the tachometer is an octave out"
    )
    parser.add_argument(
        "--faulty",
        metavar="PATH",
        type=Path,
        nargs="+",
        default=[],
        help="recordings of known faults: nothing is learnt, but it says if they would be caught",
    )
    keys = ["detector", "skip_bad", *TRAINING_KEYS, "device", "gpu", "energy"]
    add_settings(parser, keys, detector=ENROLMENT_DETECTOR)
    parser.set_defaults(action=action)
