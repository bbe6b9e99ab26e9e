import csv
import json
import os
import re
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soxr
from conftest import ROOT
from flights import flight, motors_off, whole
from hypothesis import given
from hypothesis import strategies as st
from sounds import RATE, hum, write

import rotorear
from rotorear import Recording, RotorearError
from rotorear.monitor.threshold import Calibration, choose_threshold, timeline
from rotorear.monitor.timebins import TimeBins

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def monitor():
    return rotorear.enroll([Recording(whole(flight(n)), RATE, f"flight {n}") for n in range(8)])


def scan(monitor, samples, rate=RATE):
    return monitor.scan(Recording(samples, rate))


def test_only_steady_flight_is_enrolled(monitor):
    assert 8 * 14 <= monitor.calibration.seconds <= 8 * 22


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

    assert peak(20) < 1.2 * peak(3)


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


@pytest.mark.parametrize("detector", ["embedding", "spectral"])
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


def test_the_api_refuses_bare_arrays_and_eval_clips(data):
    with pytest.raises(RotorearError, match=r"Recording\(samples, rate\)"):
        rotorear.fit([hum(0)])
    with pytest.raises(RotorearError, match="not for training"):
        rotorear.fit(data / "eval", detector="spectral")
