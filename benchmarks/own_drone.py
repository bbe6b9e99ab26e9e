"""Enrol on healthy recordings, scan others under what changes from day to day, and tally them."""

import argparse
import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.signal
import soundfile
import soxr
from mix_flights import RATE, unit_excerpt

import rotorear
from rotorear import Finding, Monitor, Recording
from rotorear.audio import Encoded, Source, read_blocks, to_mono
from rotorear.challenge.official import DIRECTIONS
from rotorear.simulator.ambience import SITES, record_ambience
from rotorear.simulator.drone import (
    HARD,
    NORMAL,
    Airframe,
    Flight,
    build_airframe,
    record_flight,
)
from rotorear.simulator.signals import Signal, harmonics, turns

FOLDS, WINDOWS = 3, 8
FAULTS = ("N", "N", "MF1", "MF2", "MF3", "MF4", "PC1", "PC3")
CAUSES = {"PC": "propeller imbalance", "MF": "one rotor off speed"}
CODECS = {  # at 16 kHz: 24 kbit/s, quality 3, and 16 kbit/s
    "MP3": {"format": "MP3", "compression_level": 0.89, "bitrate_mode": "CONSTANT"},
    "Vorbis": {"format": "OGG", "compression_level": 0.7},
    "Opus": {"format": "OGG", "compression_level": 0.96, "subtype": "OPUS"},
}
Change = Callable[[Signal], Signal]


class Trial(NamedTuple):
    truth: str  # N for healthy; PC, MF or other for a fault; none if it is not the enrolled drone
    monitor: Monitor
    finding: Finding
    rpm: float | None = None  # the true speed, where the row is about that
    window_rpms: Signal | None = None  # and in each window, for a simulated flight


Rows = Iterator[tuple[str, list[Trial]]]


def trial(truth: str, monitor: Monitor, sound: Signal, rpm: float | None = None) -> Trial:
    return Trial(truth, monitor, monitor.scan(Recording(sound, RATE)), rpm)


def read(source: Source) -> Signal:
    return np.concatenate([*to_mono(read_blocks(source), RATE)])


def encoded(codec: str, sound: Signal) -> Signal:
    """Through a lossy codec and back."""
    soundfile.write(file := io.BytesIO(), sound, RATE, **CODECS[codec])
    return read(Encoded(file.getvalue(), codec))


def at_speed(speed: float, sound: Signal) -> Signal:
    return np.asarray(soxr.resample(sound, RATE * speed, RATE))


def filtered(order: int, hertz: float, kind: str, sound: Signal) -> Signal:
    return np.asarray(
        scipy.signal.lfilter(*scipy.signal.butter(order, hertz, kind, fs=RATE), sound)
    )


def tilted(db_an_octave: float, sound: Signal) -> Signal:
    hertz = np.fft.rfftfreq(size := 1 << len(sound).bit_length(), 1 / RATE).clip(60)
    gain = 10 ** (db_an_octave * np.log2(hertz / 700) / 20)
    return np.fft.irfft(np.fft.rfft(sound, size) * gain)[: len(sound)]


def evened(frame: Airframe, rng: np.random.Generator) -> Airframe:
    """With the microphone in the middle, and trimmed so well that pairs of rotors merge."""
    blade_pass_db = frame.levels_db[:, :, 1::2].mean(2, keepdims=True)
    gains_db = blade_pass_db.max() - blade_pass_db - rng.uniform(0, 6, blade_pass_db.shape)
    shaft_hz = frame.shaft_hz.mean() * rng.normal(1, 0.012, 4)
    return replace(frame, levels_db=frame.levels_db + gains_db, shaft_hz=shaft_hz)


class Benchmark:
    def __init__(self, folder: Path, detector: str, seed: int) -> None:
        self.folder, self.detector, self.seed = folder, detector, seed
        self.rng = np.random.default_rng(seed)
        with open(folder / "flights/flights.csv") as file:
            self.rows = list(csv.DictReader(file))
        self.noises = [read(path) for path in sorted((folder / "flights/noise").iterdir())]

    def run(self, part: str) -> Iterable[tuple[str, list[Trial]]]:
        """Each part has its own random numbers, so that it can be run alone."""
        self.rng = np.random.default_rng([self.seed, *part.encode()])
        return getattr(self, part)() or ()

    @cached_property
    def flights(self) -> dict[str, Signal]:
        """By name: N or PC, and the mission."""
        return {r["file"]: read(self.folder / "flights/audio" / r["file"]) for r in self.rows}

    @cached_property
    def healthy(self) -> list[str]:
        return [name for name in self.flights if name.startswith("N")]

    @cached_property
    def folds(self) -> list[tuple[Monitor, list[str]]]:
        """Each enrolment, and the third of the flights that it scans."""
        thirds = [list(self.flights)[fold::FOLDS] for fold in range(FOLDS)]
        return [
            (self.enroll(self.flights[n] for n in self.healthy if n not in third), third)
            for third in thirds
        ]

    def enroll(self, sounds: Iterable[Signal]) -> Monitor:
        recordings = [Recording(sound, RATE, str(n)) for n, sound in enumerate(sounds)]
        return rotorear.enroll(recordings, detector=self.detector, skip_bad=True)

    def noisy(self, snr: float, sound: Signal, tracks: Sequence[Signal] = ()) -> Signal:
        track = (tracks or self.noises)[int(self.rng.integers(len(tracks or self.noises)))]
        noise = unit_excerpt(np.tile(track, 2 + len(sound) // len(track)), self.rng, len(sound))
        return np.asarray(sound + noise * sound.std() * 10 ** (-snr / 20))

    def scan(
        self, monitor: Monitor, names: Iterable[str], change: Change = np.asarray
    ) -> list[Trial]:
        return [trial(truth_of(name), monitor, change(self.flights[name])) for name in names]

    def changed(self, *changes: Change) -> list[Trial]:
        return [t for change in changes for fold in self.folds for t in self.scan(*fold, change)]

    def everyday(self) -> Rows:
        yield "nothing changes", self.changed(np.asarray)
        for speed in (0.92, 0.95, 1.02, 1.08):
            yield f"all rotors {speed - 1:+.0%}", self.changed(partial(at_speed, speed))
        for snr in (0, -10):
            yield f"noise at {snr} dB", self.changed(*[partial(self.noisy, snr)] * 3)
        for codec in CODECS:
            yield codec, self.changed(partial(encoded, codec))
        yield "8 bits", self.changed(lambda sound: np.round(sound * 128) / 128)
        colours = [partial(filtered, 2, 200, "high"), partial(filtered, 1, 300, "low")]
        colours += [partial(tilted, 2), partial(tilted, -3)]
        yield "another microphone's colour", self.changed(*colours)

    def partly(self) -> Rows:
        """A healthy flight, and then a faulty one. Here `unusable` is as right as `anomalous`."""

        def trials(change: Change) -> list[Trial]:
            return [
                trial("PC", monitor, np.r_[self.flights[names[0]], change(self.flights[name])])
                for monitor, names in self.folds
                for name in names
                if name[0] != "N"
            ]

        yield "only the last 6 s are faulty", trials(lambda sound: sound[: 6 * RATE])
        yield "only the last 4 s are faulty", trials(lambda sound: sound[: 4 * RATE])
        yield "the faulty end is in noise at -10 dB", trials(partial(self.noisy, -10))
        yield (
            "the faulty end clips",
            trials(lambda sound: sound.clip(*np.percentile(sound, [20, 80]))),
        )
        yield "the faulty end is digital silence", trials(np.zeros_like)

    def ends(self) -> Rows:
        """What comes before a take-off and after a landing must not count against the flight."""

        def after_idle(sound: Signal) -> Signal:
            return np.asarray(np.r_[at_speed(0.5, sound[: 6 * RATE]) / 5, sound])

        def in_a_street(sound: Signal) -> Signal:
            return self.noisy(3, np.pad(sound, 10 * RATE))

        yield "after 12 s of idling at half speed", self.changed(after_idle)
        yield "with 10 s of stopped rotors at each end, in noise", self.changed(in_a_street)

    def speeds(self) -> Rows:
        """The true RPM is the flight's own reading as recorded, times the change."""
        as_recorded = {
            name: monitor.scan(Recording(self.flights[name], RATE)).rpm or 0
            for monitor, names in self.folds
            for name in names
        }
        for low, high in ((0.35, 0.6), (0.6, 0.8), (1.15, 1.35), (1.35, 2)):
            trials = []
            for monitor, names in self.folds:
                for name, speed in zip(names, self.rng.uniform(low, high, len(names)), strict=True):
                    sound = at_speed(speed, self.flights[name])
                    trials.append(trial(truth_of(name), monitor, sound, speed * as_recorded[name]))
            yield f"at {low:g}-{high:g} times the enrolled speed", trials
        trials = []
        for drone in "ABC":  # with four harmonics, so that its shaft orders can pass for those
            frame = build_airframe(drone, self.rng)
            frame.levels_db[:, :, 8:] = -100
            monitor = self.enroll_simulated(frame)
            frame.levels_db[:, :, 0:8:2] = frame.levels_db[:, :, 1:8:2] + 3
            trials += [
                trial("PC", monitor, self.fly(frame, w, speed=2).heard[0]) for w in DIRECTIONS
            ]
        yield "simulated, grossly unbalanced and at twice the speed", trials

    def ground(self) -> Rows:
        """A phone above hard ground, moved between flights: a reflection 1-5 ms late, at 0.7."""

        def reflected(sound: Signal) -> Signal:
            delay = round(self.rng.uniform(0.001, 0.005) * RATE)
            return np.asarray(sound + 0.7 * np.r_[np.zeros(delay), sound[:-delay]])

        trials = []
        for _, names in self.folds:
            others = [name for name in self.healthy if name not in names][::3]
            monitor = self.enroll(reflected(self.flights[name]) for name in others)
            trials += self.scan(monitor, names, reflected)
        yield "a phone above hard ground, moved between flights", trials
        yield "the same, but enrolled without the reflection", self.changed(reflected)

    @cached_property
    def mavic(self) -> dict[str, dict[str, Signal]]:
        """Each microphone's segments, by name."""
        paths = sorted(self.folder.glob("airframes/mavic/*"))
        return {
            microphone: {path.stem: read(path) for path in segments}
            for microphone, segments in groupby(paths, lambda path: path.stem[:4])
        }

    def airframes(self) -> Rows:
        trials = [
            trial("N", self.enroll(s for n, s in segments.items() if n != name), sound, 6650)
            for segments in self.mavic.values()
            for name, sound in segments.items()
        ]
        yield "the Mavic, each segment enrolled on that microphone's others", trials
        pieces, trials = np.array_split(read(self.folder / "airframes/in-wash.flac"), 4), []
        for number, piece in enumerate(pieces):
            monitor = self.enroll(pieces[:number] + pieces[number + 1 :])
            trials.append(trial("N", monitor, piece, 4200))
        yield "a microphone in the wash, each quarter enrolled on the others", trials

    def strangers(self) -> Rows:
        """Sounds that are not the enrolled drone, looped to 20 s. Only `unusable` is right."""

        def looped(pattern: str) -> list[Signal]:
            return [np.resize(read(path), 20 * RATE) for path in sorted(self.folder.glob(pattern))]

        x500, wash = self.folds[0][0], read(self.folder / "airframes/in-wash.flac")
        mavics = [self.enroll(segments.values()) for segments in self.mavic.values()]
        mavic = [sound for segments in self.mavic.values() for sound in segments.values()]
        drones, flights = looped("airframes/models/*"), list(self.flights.values())[::5]
        sounds = [*looped("other-sounds/*/*"), *self.noises]
        motors = [read(path) for path in sorted(self.folder.glob("bench/healthy/*"))]
        bare = [self.enroll(motors), self.enroll(tilted(-6, sound) for sound in motors)]
        for label, monitors, scanned in (
            ("the Mavic and 16 other drones, under the X500's", [x500], mavic + drones),
            ("the X500 and those 16, under the Mavic's three", mavics, flights + drones),
            ("other sounds and ambiences, under the X500's", [x500], sounds),
            ("the same, under the Mavic's three", mavics, sounds),
            ("the same, under the one in the wash", [self.enroll([wash])], sounds),
            ("the same, under the bench motors', as recorded and dulled", bare, sounds),
        ):
            yield label, [trial("none", *pair) for pair in product(monitors, scanned)]

    def spin_ups(self) -> Rows:
        """Checks before a flight: 2 s of ramp, then 12 s at 0.4-0.45 times the speed in flight."""

        def spin_up(flight: Signal) -> Signal:
            speed = self.rng.uniform(0.4, 0.45) * np.minimum(np.arange(14 * RATE) / (2 * RATE), 1)
            sound = np.interp(np.cumsum(speed), np.arange(len(flight)), flight) * speed**2
            room = self.rng.normal(0, sound.std() / 100, 17 * RATE)
            return np.asarray(room + np.r_[np.zeros(3 * RATE), sound])

        monitor = self.enroll(spin_up(self.flights[name]) for name in self.healthy[::10])
        rest = [name for name in self.flights if name not in self.healthy[::10]]
        yield "spin-ups made of slowed flights, four enrolled", self.scan(monitor, rest, spin_up)
        yield "flights, under that enrolment", self.scan(monitor, rest)

    def enrolments(self) -> Rows:
        squares = [name for name in self.healthy if "square" in name]
        monitor = self.enroll(self.flights[name] for name in squares)
        eights = [name for name in self.flights if "f8" in name]
        yield "enrolled on squares, scanned on figure-eights", self.scan(monitor, eights)
        choices = []
        for number in range(20):
            chosen = self.rng.choice(self.healthy, 2 + number % 2, replace=False)
            monitor = self.enroll(self.flights[name] for name in chosen)
            choices.append(
                self.scan(monitor, [name for name in self.flights if name not in chosen])
            )
        yield (
            "enrolled on two or three flights, 20 choices",
            [t for choice in choices for t in choice],
        )
        yield (
            "the worst of those choices",
            max(choices, key=lambda trials: sum(map(is_wrong, trials))),
        )
        once = [self.flights[name] for name in self.healthy[::4]]
        rest = [name for name in self.flights if name not in self.healthy[::4]]
        yield "ten flights enrolled once", self.scan(self.enroll(once), rest)
        twice = self.enroll([*once, *(encoded("MP3", sound) for sound in once)])
        yield "the same, as both WAV and MP3", self.scan(twice, rest)

    def bench(self) -> Rows:
        paths, trials = sorted(self.folder.glob("bench/*/*.flac")), []
        for throttles in (("1400",), ("1550",), ("1750", "1800"), ("1950",)):
            unheard = [path for path in paths if path.stem.endswith(throttles)]
            healthy = [path for path in paths if path.parent.name == "healthy"]
            monitor = self.enroll(read(path) for path in healthy if path not in unheard)
            trials += [
                trial("N" if path in healthy else "other", monitor, read(path)) for path in unheard
            ]
        yield "bench motors, by held-out throttle", trials
        sweep = 950 + 350 * np.sin(np.arange(30 * RATE) / RATE * 2 * np.pi / 4)
        two_tones = np.where(np.arange(30 * RATE) % RATE < RATE / 2, 440.0, 585.0)
        sirens = [
            harmonics(self.rng, turns(hz), 1 / np.arange(1.0, 6)) for hz in (sweep, two_tones)
        ]
        sounds = [*self.noises, *(self.noisy(snr, siren) for siren in sirens for snr in (0, 10))]
        yield (
            "no drone: ambiences and sirens, under both models",
            [trial("none", *pair) for pair in product((self.folds[0][0], monitor), sounds)],
        )

    @cached_property
    def ambiences(self) -> list[Signal]:
        return [record_ambience(site, np.random.default_rng(n)) for n, site in enumerate(SITES)]

    def fly(self, frame: Airframe, way: str, fault: str = "N", speed: float = 1) -> Flight:
        faster = replace(frame, shaft_hz=frame.shaft_hz * speed)
        return record_flight(faster, way, fault, WINDOWS * 2 * RATE, self.rng)

    def enroll_simulated(self, frame: Airframe) -> Monitor:
        return self.enroll(self.fly(frame, way).heard[0] for way in DIRECTIONS * 2)

    def clean_and_noisy(self, monitor: Monitor, flight: Flight) -> list[Finding]:
        sounds = (flight.heard[0], self.noisy(0, flight.heard[0], self.ambiences))
        return [monitor.scan(Recording(sound, RATE)) for sound in sounds]

    def simulated(self) -> Rows:
        """Two flights in each direction are enrolled; those scanned are up to 8% off in speed."""
        rows: dict[str, list[Trial]] = {}
        for label, difficulty, even in (
            ("simulated", NORMAL, False),
            ("simulated with `--hard`", HARD, False),
            ("simulated with `--hard` and even rotors", HARD, True),
        ):
            for drone in "ABC" * 2:
                frame = build_airframe(drone, self.rng, difficulty)
                frame = evened(frame, self.rng) if even else frame
                monitor = self.enroll_simulated(frame)
                for way, fault in product(DIRECTIONS, FAULTS):
                    flight = self.fly(frame, way, fault, self.rng.uniform(0.92, 1.08))
                    kind = "one propeller cut" if fault[0] == "P" else "one motor slowed"
                    rpms = 60 * flight.shaft_hz.reshape(WINDOWS, -1).mean(1)
                    findings = self.clean_and_noisy(monitor, flight)
                    for noise, finding in zip(("", ", at 0 dB"), findings, strict=True):
                        row = rows.setdefault(f"{label}, {kind}{noise}", [])
                        row.append(Trial(fault[:2], monitor, finding, window_rpms=rpms))
        yield from rows.items()

    def tachometer(self) -> None:
        """Shares of the windows that are within 1%. An unjudged window is a miss."""
        print("\n| simulated RPM | healthy | at 0 dB | a propeller cut | at 0 dB ", end="")
        print(
            "| a motor slowed | at 0 dB | healthy, with even rotors | at 0 dB |\n"
            + "|---" * 9
            + "|"
        )
        for rpm in (2000, 4000, 9000, 14000, 20000):
            hits = []
            for _ in range(12):
                frame = build_airframe("A", self.rng)
                frame = replace(frame, shaft_hz=frame.shaft_hz * rpm / 60 / frame.shaft_hz.mean())
                even = evened(frame, self.rng)
                hits.append(self.hits(frame, "N", "PC", "MF") + self.hits(even, "N"))
            shares = " | ".join(f"{share:.1%}" for share in np.mean(hits, axis=0))
            print(f"| {rpm:,} | {shares} |", flush=True)

    def hits(self, frame: Airframe, *kinds: str) -> list[float]:
        """With each kind of fault, as recorded and in noise."""
        monitor, shares = self.enroll_simulated(frame), []
        for kind in kinds:
            counts = np.zeros(2)
            for way in DIRECTIONS:
                fault = kind if kind == "N" else f"{kind}{self.rng.integers(1, 5)}"
                flight = self.fly(frame, way, fault, self.rng.uniform(0.92, 1.08))
                rpm = 60 * flight.shaft_hz.reshape(WINDOWS, -1).mean(1)
                readings = [
                    finding.rpm_timeline for finding in self.clean_and_noisy(monitor, flight)
                ]
                counts += [int(sum(abs(r / rpm - 1) < 0.01)) if len(r) else 0 for r in readings]
            shares += (counts / (len(DIRECTIONS) * WINDOWS)).tolist()
        return shares

    def alarms(self) -> None:
        """Healthy flights that were not enrolled, end to end, each at another speed and noise."""
        print("\n| a stream of healthy flights | hours | alarms an hour |\n|---|---|---|")
        for label, snr in (("as recorded", 100), ("noise at 0 dB", 0)):
            alarms, seconds = 0, 0.0
            for monitor, names in self.folds:
                stream = monitor.stream(RATE)
                for name in [name for name in names if name[0] == "N"] * 4:
                    sound = at_speed(self.rng.uniform(0.96, 1.04), self.flights[name])
                    alarms += sum(
                        e.state == "anomalous" for e in stream.push(self.noisy(snr, sound))
                    )
                seconds += stream.close().seconds
            print(f"| {label} | {seconds / 3600:.1f} | {3600 * alarms / seconds:.1f} |", flush=True)


def truth_of(flight: str) -> str:
    return "N" if flight[0] == "N" else "PC"


def is_wrong(trial: Trial) -> bool:
    right = {"N": "healthy", "none": "unusable"}.get(trial.truth, "anomalous")
    return trial.finding.verdict not in ("unusable", right)


def tally(trials: Iterable[Trial]) -> Counter[str]:
    """Counts of N, faulty and none, of each with each verdict, and of what else was said."""
    counts: Counter[str] = Counter()
    for truth, _, finding, rpm, window_rpms in trials:
        kind = truth if truth in ("N", "none") else "faulty"
        counts.update([kind, f"{kind} {finding.verdict}", finding.verdict])
        if truth in CAUSES and finding.cause not in ("", "unknown"):
            counts["right cause" if finding.cause == CAUSES[truth] else "wrong cause"] += 1
        if rpm:
            counts.update({"rpm": 1, "right rpm": abs((finding.rpm or 0) / rpm - 1) < 0.05})
        if window_rpms is not None and len(finding.rpm_timeline):
            counts["right windows"] += int(
                np.sum(abs(finding.rpm_timeline / window_rpms - 1) < 0.01)
            )
        counts["said unlike"] += truth == "none" and "does not sound like" in finding.reason
    return counts


def table_row(label: str, trials: Sequence[Trial]) -> str:
    counts = tally(trials)

    def share(part: str, whole: str) -> str:
        return f"{counts[part]} of {counts[whole]}" if counts[whole] else ""

    notes = []
    if counts["right cause"] + counts["wrong cause"]:
        notes.append(f"cause right {counts['right cause']}, wrong {counts['wrong cause']}")
    if counts["rpm"]:
        notes.append(f"RPM within 5% in {share('right rpm', 'rpm')}")
    if counts["none"]:
        notes.append(f"{counts['said unlike']} said to be unlike the drone")
    cells = [
        share("N anomalous", "N") or share("none anomalous", "none"),
        share("faulty anomalous", "faulty"),
        "" if counts["N"] == len(trials) else counts["faulty healthy"] + counts["none healthy"],
        f"{counts['unusable']} of {len(trials)}",
        "; ".join(notes),
    ]
    return f"| {label} | {' | '.join(map(str, cells))} |"


TABLES = ["everyday", "partly", "ends", "speeds", "ground", "spin_ups", "enrolments"]
TABLES += ["airframes", "strangers", "bench", "simulated"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="see docs/benchmarks/monitor.md")
    parser.add_argument("--detector", default="orders")
    parser.add_argument("--seed", type=int, default=21)
    parts = [*TABLES, "tachometer", "alarms"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.recordings, arguments.detector, arguments.seed)
    print("| case | false alarms | faults found | wrongly healthy | unusable | notes |")
    print("|---|---|---|---|---|---|")
    for part in arguments.only:
        for label, trials in benchmark.run(part):
            print(table_row(label, trials), flush=True)


if __name__ == "__main__":
    main()
