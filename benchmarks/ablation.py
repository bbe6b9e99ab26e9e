"""Take each of the monitor's rules out in turn, and count what changes on own_drone.py's cases."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

from own_drone import TABLES, Benchmark, Trial, tally

from rotorear.audio import Damage
from rotorear.detectors import orders
from rotorear.lines import patterns, reflection, rotors, symptoms, tachometer
from rotorear.monitor import enrolment, gate
from rotorear.monitor.rules import Rules

# A verdict's thresholds at the value that turns each off. The same records are judged again.
OF_VERDICT = {"gross": 1e9, "ending": 0, "suspect_imbalance": 1e9}
# Those of enrolment, and the parts of the benchmark that are run again without each.
OF_ENROLMENT = {
    "imbalance_margin": (0, ["enrolments"]),
    "pattern_fence": (0, ["airframes", "simulated"]),
    "similarity_share": (1e9, ["bench"]),
}
REAL = ["everyday", "enrolments", "ground", "airframes"]
# The same for the measuring: an object, its attribute, and the value that turns the rule off.
OF_MEASURING = {
    "reflection": (reflection, "_WEAKEST", 1e9, ["ground"]),
    "hum in the search": (tachometer, "_HUM_WEIGHT", 1.0, ["airframes"]),
    "high orders": (tachometer, "_RIPPLE_SCALE", 0, ["airframes"]),
    "free orders": (symptoms.Imbalance, "_unmasked", lambda *_: 1.0, ["simulated"]),
    "residual noise": (symptoms.Imbalance, "_NOISE_KEPT", 0.0, ["simulated"]),
    "lowest teeth": (symptoms.ShaftLines, "_LOWEST_SCALE", 1e3, ["simulated", *REAL]),
    "halfway": (orders, "_halfway", lambda clusters, _: clusters, ["simulated", *REAL]),
    "sidebands": (rotors, "_SIDEBAND_DB", 1e9, ["simulated"]),
    "background tones": (patterns, "_REPLACED", 1e9, ["simulated"]),
    "replaced line": (patterns, "_REPLACED", 0, ["simulated"]),
    "moved power": (patterns, "_SLACK", 19, ["simulated"]),
    "extra smear": (patterns.SpeedPattern, "_extra_smear", lambda *_: 1.0, ["simulated"]),
    "rivals": (patterns, "_RIVAL_DB", -1e9, ["simulated", *REAL]),
    "masking": (rotors, "_MASKING", 0.0, ["simulated"]),
    "usual speed": (patterns, "_USUAL_SPEED", 0.0, ["simulated"]),
    "no pattern fits": (orders, "_NO_FIT_PERCENT", 1e9, ["simulated"]),
}
COLUMNS = {
    "false alarms": ("N anomalous", "none anomalous"),
    "wrongly healthy": ("faulty healthy", "none healthy"),
    "faults found": ("faulty anomalous",),
    "rightly healthy": ("N healthy",),
    "wrong cause": ("wrong cause",),
    "right RPM": ("right rpm", "right windows"),
    "said unlike": ("said unlike",),
}


def judged_again(trials: list[Trial], **thresholds: float) -> Iterator[Trial]:
    for trial in trials:
        monitor, finding = trial.monitor, trial.finding
        monitor = replace(monitor, rules=replace(monitor.rules, **thresholds))  # type: ignore[arg-type]
        yield trial._replace(
            finding=monitor.finding("", finding.records, 0, finding.seconds, Damage())
        )


def print_change(name: str, before: Counter[str], after: Counter[str]) -> None:
    changes = (sum(after[key] - before[key] for key in keys) for keys in COLUMNS.values())
    print(f"| {name} | {' | '.join(f'{n:+}' if n else '' for n in changes)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="as for own_drone.py")
    parser.add_argument("--only", nargs="+", metavar="RULE", help="of enrolment or measuring")
    arguments = parser.parse_args()

    def run(*parts: str) -> dict[str, list[Trial]]:
        benchmark = Benchmark(arguments.recordings, "orders", 21)
        return {part: [t for _, row in benchmark.run(part) for t in row] for part in parts}

    def compare(name: str, parts: list[str]) -> None:
        if name in (arguments.only or [name]):
            after = tally(trial for trials in run(*parts).values() for trial in trials)
            print_change(name, tally(trial for part in parts for trial in cases[part]), after)

    cases = run(*TABLES)
    trials = [trial for part in cases.values() for trial in part]
    print(f"| without | {' | '.join(COLUMNS)} |\n{'|---' * (1 + len(COLUMNS))}|")
    before = tally(judged_again(trials))
    for name in ("GATE", "GATE_OF_HEALTH"):
        for entry in (rules := getattr(gate, name)):
            with mock.patch.object(gate, name, [other for other in rules if other != entry]):
                print_change(f"`{entry[0].__name__}`", before, tally(judged_again(trials)))
    for name, off in OF_VERDICT.items():
        print_change(f"`{name}`", before, tally(judged_again(trials, **{name: off})))
    print_change("voting", before, tally(judged_again(trials, same_speed=1e-9)))
    for name, (off, parts) in OF_ENROLMENT.items():
        with mock.patch.object(enrolment, "Rules", return_value=Rules(**{name: off})):  # type: ignore[arg-type]
            compare(name, parts)
    for name, (owner, attribute, value, parts) in OF_MEASURING.items():
        with mock.patch.object(owner, attribute, value):
            compare(name, parts)


if __name__ == "__main__":
    main()
