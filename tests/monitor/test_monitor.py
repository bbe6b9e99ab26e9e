import csv
import json
import os
import re
import shutil
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support.flights import enrolled, flight, motors_off, rotors, scan, whole
from support.project import ROOT
from support.sounds import RATE, hum, write

import rotorear
from rotorear import Recording, RotorearError
from rotorear.monitor.records import as_records
from rotorear.monitor.speeds import steady_speeds
from rotorear.monitor.threshold import (
    Calibration,
    choose_limit,
    choose_threshold,
    symptom_threshold,
    timeline,
)
from rotorear.monitor.timebins import TimeBins
from rotorear.monitor.torchmodel import TorchModel
from rotorear.simulator.drone import MANOEUVRES, build_airframe, record_flight

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def monitor():
    return enrolled()


def test_only_steady_flight_is_enrolled(monitor):
    assert 4 * 14 <= monitor.calibration.seconds <= 4 * 22


@pytest.mark.parametrize("faulty", [False, True])
def test_the_verdict_survives_gain_rate_channels_and_the_ends_of_a_flight(monitor, faulty):
    sound = flight(50, faulty=faulty)
    plain = scan(monitor, sound)
    assert plain.verdict == ("anomalous" if faulty else "healthy")
    stereo = np.stack([soxr.resample(sound, RATE, 48000) / 4] * 2, axis=1)
    assert scan(monitor, stereo, 48000).score == pytest.approx(plain.score, rel=0.02, abs=0.1)
    assert scan(monitor, whole(sound)).verdict == plain.verdict
    assert scan(monitor, sound[: 2 * RATE]).verdict == plain.verdict


def test_a_knock_or_a_few_words_are_not_a_fault(monitor):
    sound = flight(51, 30)
    sound[5 * RATE :][:2000] += RNG.standard_normal(2000) * np.exp(-np.arange(2000) / 300)
    sound[15 * RATE :][: 3 * RATE] += 3 * hum(0, shaft_hz=95, faulty=True, seconds=3)
    assert scan(monitor, sound).verdict == "healthy"


def test_a_fault_that_starts_late_is_placed_in_time_and_frequency(monitor):
    found = scan(monitor, np.r_[flight(52, 120), flight(53, 20, faulty=True), flight(54, 20)])
    [(start, stop)] = found.intervals
    assert (start, stop) == pytest.approx((120, 140), abs=2)
    new_lines = 140 * 1.04 * np.array([1, 3, 5])
    assert any(
        band.low_hz < line < band.high_hz and band.difference_db > 6
        for band in found.bands
        for line in new_lines
    )


TIME = np.arange(20 * RATE) / RATE


@pytest.mark.parametrize(
    ("samples", "rate", "reason"),
    [
        (np.zeros(RATE * 9), RATE, "is silent"),
        (motors_off(20), RATE, "no running rotors"),
        (motors_off(20) + 0.1 * np.sin(2 * np.pi * 50 * TIME), RATE, "no running rotors"),
        ((40 * flight(55)).clip(-1, 1) / 3, RATE, "badly clipped"),
        (np.r_[flight(55), np.nan], RATE, "NaN"),
        (flight(55)[::2], 8000, "sampled at 8000 Hz"),
        (flight(55)[:4000], RATE, "at least 1 s"),
    ],
    ids=["silent", "noise", "mains", "clipped", "nan", "rate", "short"],
)
def test_a_bad_microphone_is_not_a_bad_drone(monitor, samples, rate, reason):
    found = scan(monitor, samples, rate)
    assert (found.verdict, found.score) == ("unusable", None)
    assert reason in found.reason


def street(seconds):
    return scipy.signal.lfilter([1], [1, -0.8], RNG.standard_normal(seconds * RATE))


def in_noise(sound, snr):
    noise = street(len(sound) // RATE)
    return sound + noise * sound.std() / noise.std() * 10 ** (-snr / 20)


CHANGES = {
    "slower": lambda sound: soxr.resample(sound, RATE * 0.92, RATE),
    "faster": lambda sound: soxr.resample(sound, RATE * 1.08, RATE),
    "noise": lambda sound: in_noise(sound, 0),
    "colour": lambda sound: scipy.signal.lfilter([1], [1, -0.7], sound),
    "quiet 8 bits": lambda sound: np.round(sound * 16) / 128,
}


@pytest.mark.parametrize("change", CHANGES)
def test_verdicts_hold_on_another_day(monitor, change):
    good, bad = (scan(monitor, CHANGES[change](flight(70, 14, faulty=f))) for f in (False, True))
    assert (good.verdict, good.cause) == ("healthy", "")
    assert (bad.verdict, bad.cause) == ("anomalous", "propeller imbalance")


@pytest.mark.parametrize(
    ("rpm", "blades", "levels_db"),
    [(2000, 2, (0, -6, -9, -12)), (20000, 3, (0, -15, -25)), (6000, 2, (-6, 0, -3, -6, -9, -12))],
    ids=["slow", "three blades", "strongest at the second harmonic"],
)
def test_the_rpm_is_the_rotors_mean(rpm, blades, levels_db):
    speeds, options = rpm / 60 * np.array([0.95, 0.98, 1.02, 1.05]), {"blades": blades}
    healthy = [Recording(rotors(n, speeds, levels_db, **options), RATE) for n in range(3)]
    monitor = rotorear.enroll(healthy, **options)
    found = scan(monitor, in_noise(rotors(9, 0.95 * speeds, levels_db, **options), 0))
    assert (found.verdict, monitor.rpm) == ("healthy", pytest.approx(rpm, rel=0.01))
    assert [found.rpm, *found.rpm_timeline] == pytest.approx([0.95 * rpm] * 5, rel=0.01)


def test_a_slow_motor_and_added_noise_are_told_from_a_manoeuvre_and_from_rain():
    hover, turn = np.array([141, 145, 149, 153]), np.array([134, 138, 156, 160])
    healthy = [Recording(rotors(n, own), RATE) for n, own in enumerate([hover, turn] * 2)]
    monitor, sound = rotorear.enroll(healthy), rotors(9, 1.05 * turn)
    rain = 0.02 * RNG.standard_normal(len(sound))
    rubbing = scipy.signal.lfilter(*scipy.signal.butter(4, (2500, 7000), "band", fs=RATE), rain)
    dragging = rotors(9, hover * [0.95, 1, 1, 1])
    assert [scan(monitor, s).cause for s in (sound, sound + rain, sound + rubbing, dragging)] == [
        "",
        "",
        "added broadband noise",
        "one rotor off speed",
    ]
    other = scan(monitor, rotors(9, 2 * hover))
    assert (other.verdict, other.rpm) == ("unusable", pytest.approx(120 * 147, rel=0.01))


@pytest.fixture(scope="module")
def simulated():
    """An enrolment whose far rotors are 10-20 dB under the nearest, and a way to fly that drone."""
    frame = build_airframe("A", np.random.default_rng(3))

    def fly(way, fault="N", seed=0):
        return record_flight(frame, way, fault, 14 * RATE, np.random.default_rng(seed)).heard[0]

    healthy = [Recording(fly(way, seed=n), RATE) for n, way in enumerate([*MANOEUVRES] * 2, 1)]
    return rotorear.enroll(healthy), fly


@pytest.mark.parametrize("way", ["Front", "Clockwise"])
@pytest.mark.parametrize(("change", "cut"), [("noise", "PC1"), ("colour", "PC3")])
def test_far_rotors_count_for_the_rpm_and_for_the_cause(simulated, way, change, cut):
    monitor, fly = simulated
    healthy, *faulty = (scan(monitor, CHANGES[change](fly(way, f))) for f in ("N", "MF2", cut))
    assert healthy.verdict == "healthy"
    assert healthy.rpm_timeline == pytest.approx([60 * 147] * 7, rel=0.01)
    assert [found.cause for found in faulty] == ["one rotor off speed", "propeller imbalance"]


def test_rotors_that_merge_count_for_two():
    speeds = np.array([140, 140.3, 152, 157])
    monitor = rotorear.enroll([Recording(rotors(n, speeds), RATE) for n in range(3)])
    assert monitor.rpm == pytest.approx(60 * speeds.mean(), rel=0.005)


@pytest.mark.parametrize(
    "faulty", [(140, 141, 140.5, 155), (122, 141, 153, 155)], ids=["to the other pair", "by 12%"]
)
def test_one_of_four_equally_loud_rotors_slows(faulty):
    pairs = np.array([140, 141, 154, 155])
    monitor = rotorear.enroll([Recording(rotors(n, pairs), RATE) for n in range(3)])
    assert scan(monitor, rotors(9, 1.04 * pairs)).verdict == "healthy"
    assert scan(monitor, rotors(9, faulty)).cause == "one rotor off speed"


def test_rotors_too_faint_to_judge_still_give_their_speed():
    speeds = np.array([31.5, 33, 34, 35.5])
    monitor = rotorear.enroll([Recording(rotors(n, speeds), RATE) for n in range(3)])
    sound = rotors(9, 1.03 * speeds, seconds=16)
    white = np.random.default_rng(0).standard_normal(len(sound))
    wind = scipy.signal.lfilter(*scipy.signal.butter(1, 200, fs=RATE), white)
    faint, none = scan(monitor, sound + 1.45 * sound.std() / wind.std() * wind), scan(monitor, wind)
    assert (faint.verdict, faint.reason) == ("unusable", "is drowned in other sound")
    assert faint.rpm == pytest.approx(60 * 1.03 * speeds.mean(), rel=0.01)
    assert (faint.flight_seconds, faint.unheard_seconds) == (0, 16)
    assert (none.reason, none.rpm) == ("has no running rotors", None)


def test_misread_windows_are_outvoted_but_steps_and_ramps_stay():
    truth = np.r_[np.full(8, 6000.0), 6500 * 1.008 ** np.arange(6)]
    loudest = truth * np.r_[np.full(8, 1.05), np.full(6, 0.93)]
    read = truth * np.where(np.isin(np.arange(14), (0, 3, 4)), 1.08, 1)
    records = as_records({"rpm": read, "loudest_rpm": loudest}, 14)
    assert steady_speeds(records) == pytest.approx(truth, rel=0.001)


def test_a_tone_that_comes_and_goes_in_a_street_is_no_flight(monitor):
    sound = in_noise(flight(76, 40, faulty=True) * (np.arange(40 * RATE) < 12 * RATE), -11)
    assert scan(monitor, sound[: 12 * RATE]).verdict == "anomalous"
    assert scan(monitor, sound).verdict == "unusable"


def test_a_bare_motor_is_judged_by_its_noise():
    def motor(seed, rattle=0.0):
        rng, time = np.random.default_rng(seed), TIME[: 8 * RATE]
        whine = np.sin(2 * np.pi * rng.uniform(3000, 4000) * time)
        hiss = scipy.signal.lfilter([1, -0.7], [1], rng.standard_normal(len(time)))
        return 0.01 * (0.5 * whine + hiss * (1 + rattle * (time * 11 % 1 < 0.2)))

    monitor = rotorear.enroll([Recording(motor(n), RATE) for n in range(6)])
    good, loose, outside = (scan(monitor, s) for s in (motor(2) * 3, motor(9, 2), street(8)))
    assert [good.verdict, loose.verdict, outside.verdict] == ["healthy", "anomalous", "unusable"]
    assert (loose.rpm, "rattles" in loose.evidence) == (None, True)
    with pytest.raises(RotorearError, match="no running rotors"):
        rotorear.enroll(Recording(street(30), RATE))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda sound: sound.clip(-0.02, 0.02), "is badly clipped for 14 s"),
        (lambda sound: in_noise(sound, -20), "is drowned in other sound for 14 s"),
        (np.zeros_like, "drops out for 14 s"),
    ],
    ids=["clipped", "drowned", "silent"],
)
def test_healthy_means_that_the_flight_was_heard(monitor, spoil, reason):
    unheard = spoil(flight(71, 14, faulty=True))
    found = scan(monitor, np.r_[flight(72, 40), unheard, flight(73)])
    assert (found.verdict, found.reason) == ("unusable", reason)
    assert (found.score, found.flight_seconds, found.unheard_seconds) == (None, 60, 14)
    assert scan(monitor, np.r_[flight(72), unheard, flight(73, faulty=True)]).verdict == "anomalous"


def test_a_gross_fault_in_the_last_six_seconds_is_found(monitor):
    sound = np.r_[flight(74, 30)[RATE:], flight(75, 6, faulty=True)]
    assert [scan(monitor, s).verdict for s in (sound, whole(sound))] == ["anomalous"] * 2


def test_a_failure_of_any_kind_is_one_unusable_file(cli, flights, monkeypatch):
    def fail_once(*_):
        monkeypatch.setattr(TorchModel, "measure", measure)
        raise MemoryError("no room")

    measure = TorchModel.measure
    monkeypatch.setattr(TorchModel, "measure", fail_once)
    Path("short.flac").write_bytes(Path("new/good.flac").read_bytes()[:-1000])
    outcome = cli("scan", "new/good.flac", "short.flac", "--model", "drone.pth")
    first, second, _ = outcome.out.splitlines()
    assert (outcome.code, "could not be analysed (MemoryError: no room)" in first) == (2, True)
    assert re.match(r"healthy .* judged 0:20 of 0:20; 8,\d+ RPM; is cut short", second)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a name must be Unicode")
def test_a_latin_1_name(cli, flights):
    shutil.copy("new/good.flac", name := os.fsdecode(b"pr\xfcfung.flac"))
    assert r"pr\xfcfung" in cli.ok("scan", name, "--model", "drone.pth", "--csv", "t.csv").out
    assert r"pr\xfcfung" in Path("t.csv").read_text()


def test_copies_in_another_codec_and_skipped_files_change_nothing(cli):
    for n in range(3):
        write(Path(f"plain/{n}.wav"), flight(n, 10))
        write(Path(f"more/{n}.wav"), flight(n, 10))
        write(Path(f"more/{n}.ogg"), flight(n, 10), RATE, "VORBIS", "OGG")
    write(Path("more/phone.wav"), motors_off(4), 8000)
    write(Path("cut.wav"), flight(8, 8, faulty=True))
    write(Path("fine.wav"), flight(9, 8))
    faulty = ("--faulty", "cut.wav", "fine.wav")
    assert "1 of 2 faulty" in cli.ok("enroll", "more", "--model", "m", "--skip-bad", *faulty).out
    plain, more = rotorear.enroll("plain"), rotorear.load_monitor("m")
    assert more.rate == RATE
    assert [*more.calibration.held_out.values()] == [*plain.calibration.held_out.values()]


def test_a_lower_false_alarm_rate_asks_for_more(monitor):
    assert symptom_threshold(0.01) > monitor.calibration.threshold == 1 > symptom_threshold(0.2)
    assert choose_limit([1, 1, 9], 0.05, 6) == 6  # one odd flight of three does not blunt it
    assert choose_limit([*range(39)], 0.05, 6) == 37


def test_a_saved_monitor_gives_the_same_findings(monitor, tmp_path):
    monitor.save(tmp_path / "drone.pth")
    recording = Recording(flight(56, faulty=True), RATE)
    assert rotorear.load_monitor(tmp_path / "drone.pth").scan(recording) == monitor.scan(recording)


def test_scanning_keeps_no_audio(monitor, tmp_path):
    def peak(minutes):
        path = write(tmp_path / "long.wav", np.tile(flight(57), 3 * minutes), subtype="PCM_16")
        tracemalloc.start()
        assert monitor.scan(path).seconds == 60 * minutes
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(12) < 1.2 * peak(3)


def test_the_threshold_comes_from_recordings_that_the_detector_had_not_heard():
    sounds = {f"r{n}": flight(n % 3, 14) for n in range(4)}  # r3 is a copy of r0
    recordings = [Recording(sound, RATE, name) for name, sound in sounds.items()]
    monitor = rotorear.enroll(recordings, detector="spectral")
    held_out = monitor.calibration.held_out
    assert list(held_out) == ["r0", "r1", "r2"]
    assert monitor.calibration.threshold > max(held_out.values())
    for (name, score), detector in zip(held_out.items(), monitor.model.detectors, strict=True):
        assert {clip.partition("#")[0] for clip in detector.trained_on} == held_out.keys() - {name}
        windows = [Recording(window, RATE) for window in sounds[name].reshape(7, -1)]
        assert np.median(rotorear.score(detector, windows)) == pytest.approx(score, abs=1e-2)


def test_knocks_in_the_enrolled_audio_are_not_learnt():
    sound = flight(1, 60)
    sound[20 * RATE : 22 * RATE] += 3 * hum(0, shaft_hz=95, faulty=True)
    plain, knocked = (rotorear.enroll(Recording(s, RATE)) for s in (flight(1, 60), sound))
    faulty = flight(2, faulty=True)
    assert scan(knocked, faulty).score == pytest.approx(scan(plain, faulty).score, rel=0.15)


@pytest.mark.parametrize(("recordings", "rate"), [(39, 0.05), (39, 0.25), (5, 0.05)])
def test_the_threshold_keeps_its_false_alarm_rate(recordings, rate):
    draws = np.random.default_rng(1).exponential(size=(4000, recordings + 1))
    alarms = np.mean([new > choose_threshold(seen, recordings, rate, 1.0) for new, *seen in draws])
    assert alarms == pytest.approx(rate, rel=0.2)


def test_the_stated_bound_on_the_rate_is_the_binomial_one():
    assert Calibration(0, 0.05, 1, 28, 0, {}).rate_bound == pytest.approx(
        1 - 0.05 ** (1 / 28), abs=1e-3
    )


def test_long_healthy_recordings_do_not_score_higher():
    rng = np.random.default_rng(2)
    short, long = (
        [timeline(rng.standard_normal(n), 1.0).max() for _ in range(100)] for n in (20, 1800)
    )
    assert np.percentile(long, 95) < np.percentile(short, 95)


@given(st.lists(st.integers(1, 900), min_size=1, max_size=8))
def test_an_overview_keeps_the_order_and_the_mean_of_its_rows(sizes):
    overview, rows = TimeBins(1), np.arange(sum(sizes), dtype=np.float32)[:, None]
    for part in np.split(rows, np.cumsum(sizes)[:-1]):
        overview.add(part)
    assert (np.diff(overview.means()[:, 0]) > 0).all()
    assert overview.means().mean() == pytest.approx(rows.mean(), rel=0.02)


def test_enrolment_says_when_there_is_too_little(cli):
    write(Path("short.wav"), flight(1, 10))
    assert "too little audio: 10 s" in cli.refuses("enroll", "short.wav", "--model", "m")
    write(Path("one.wav"), flight(1, 60))
    out = cli.ok("enroll", "one.wav", "--model", "m").out
    for warning in ("too few recordings to confirm 5%", "One recording cannot", "too little audio"):
        assert warning in out
    assert "at most 0.5" in cli.refuses(
        "enroll", "one.wav", "--model", "m", "--false-alarm-rate", 5
    )


def test_a_long_recording_beside_a_scrap_of_one_is_enrolled():
    monitor = rotorear.enroll([Recording(flight(1, 120), RATE), Recording(flight(2, 4), RATE)])
    assert len(monitor.calibration.held_out) == 6
    assert scan(monitor, flight(3, faulty=True)).verdict == "anomalous"


def test_enrolment_lists_unusable_files_and_points_out_a_faulty_one(cli):
    for n in range(6):
        write(Path(f"mine/{n}.wav"), flight(n, faulty=n == 5))
    write(Path("mine/off.wav"), motors_off(10))
    assert "off.wav: has no running rotors" in cli.refuses("enroll", "mine", "--model", "m")
    assert not Path("m").exists()
    out = cli.ok("enroll", "mine", "--model", "m", "--skip-bad", "--false-alarm-rate", "20%").out
    assert f"enrol without:\n  {Path('mine/5.wav')}\n" in out


@pytest.mark.parametrize("detector", ["embedding", "orders"])
def test_recordings_of_a_low_rate_can_be_enrolled(detector):
    healthy = [Recording(soxr.resample(flight(n), RATE, 8000), 8000) for n in range(3)]
    monitor = rotorear.enroll(healthy, detector=detector, epochs=2, batch_size=16)
    assert [scan(monitor, flight(9, faulty=f)).verdict for f in (False, True)] == [
        "healthy",
        "anomalous",
    ]


@pytest.fixture
def flights(cli, monitor):
    monitor.save("drone.pth")
    write(Path("new/good.flac"), flight(60), container="FLAC")
    write(Path("=cmd 비행.wav"), whole(flight(61, faulty=True)))
    Path("new/broken.wav").write_text("not audio")


def test_exit_codes_json_and_csv(cli, flights):
    def scanned(*paths):
        return cli("scan", *paths, "--model", "drone.pth")

    assert [
        scanned(path).code for path in ("new/good.flac", "=cmd 비행.wav", "new", "gone.wav")
    ] == [0, 1, 2, 2]
    outcome = scanned("new", "=cmd 비행.wav", "--json", "--csv", "out/table.csv")
    printed = [json.loads(line) for line in outcome.out.splitlines()]
    assert outcome.code == 3
    assert [row["verdict"] for row in printed] == ["unusable", "healthy", "anomalous"]
    with open("out/table.csv", encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert table[2]["file"] == "'=cmd 비행.wav"
    assert float(table[2]["score"]) == printed[2]["score"] > printed[2]["threshold"]


def test_scan_needs_an_enrolled_model(cli, model):
    assert "rotorear enroll" in cli.refuses("scan", "data", "--model", model)
    assert "rotorear enroll" in cli.refuses("scan", "data", "--model", "none.pth")


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids < in a file name")
def test_the_scan_page_in_a_browser(cli, flights, browse):
    shutil.move("=cmd 비행.wav", "new/<script>alert(1).wav")
    cli("scan", "new", "--model", "drone.pth", "--html", "scan.html")
    page = browse("scan.html")
    assert page.locator(".recording .tag").all_inner_texts() == ["anomalous", "unusable", "healthy"]
    assert "<script>alert(1).wav" in page.inner_text(".recording")
    assert (page.locator("script").count(), page.locator(".recording img").count()) == (0, 2)


def test_the_api_docs_examples_run(cli, data):
    for n in range(4):
        write(Path(f"healthy-flights/{n}.wav"), flight(n))
    write(Path("today.wav"), flight(9, faulty=True))
    scope = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"), re.S
    ):
        exec(example, scope)
    assert scope["finding"].verdict == "anomalous"
    assert len(scope["scores"]) == 16
    assert all(getattr(rotorear, name) for name in rotorear.__all__)


def test_the_api_refuses_bare_arrays_and_eval_clips(data, monitor):
    with pytest.raises(RotorearError, match=r"Recording\(samples, rate\)"):
        monitor.scan(hum(0))
    with pytest.raises(RotorearError, match=r"Recording\(samples, rate\)"):
        rotorear.fit([hum(0)])
    with pytest.raises(RotorearError, match="not for training"):
        rotorear.fit(data / "eval", detector="spectral")
