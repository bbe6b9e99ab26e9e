"""A scan from end to end: its verdicts, its command, its model file and its API."""

import csv
import json
import os
import re
import shutil
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support.flights import (
    at_speed,
    enrolled,
    flight,
    in_noise,
    motors_off,
    scan,
    whole,
)
from support.project import ROOT
from support.sounds import RATE, hum, write

import rotorear
from rotorear import RotorearError
from rotorear.audio import Damage
from rotorear.monitor.excerpts import TimeBins
from rotorear.monitor.torchmodel import TorchModel


@pytest.fixture(scope="module")
def monitor():
    return enrolled()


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
    sound[5 * RATE :][:2000] += np.random.default_rng(0).standard_normal(2000) * np.exp(
        -np.arange(2000) / 300
    )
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


CHANGES = {
    "slower": lambda sound: at_speed(sound, 0.92),
    "faster": lambda sound: at_speed(sound, 1.08),
    "noise": lambda sound: in_noise(sound, 3),
    "colour": lambda sound: scipy.signal.lfilter([1], [1, -0.7], sound),
    "quiet 8 bits": lambda sound: np.round(sound * 16) / 128,
}


@pytest.mark.parametrize("change", CHANGES)
def test_verdicts_hold_on_another_day(monitor, change):
    good, bad = (scan(monitor, CHANGES[change](flight(70, 14, faulty=f))) for f in (False, True))
    assert (good.verdict, good.cause) == ("healthy", "")
    assert (bad.verdict, bad.cause) == ("anomalous", "propeller imbalance")


@pytest.mark.parametrize("delay", [20, 29, 55, 80])
def test_a_reflection_from_the_ground_changes_no_symptom(monitor, delay):
    sound = flight(70, 8, faulty=True)
    direct, reflected = (scan(monitor, s) for s in (sound, sound + 0.7 * np.roll(sound, delay)))
    assert reflected.symptoms == pytest.approx(direct.symptoms, abs=1.5)


def test_a_gross_fault_in_the_last_six_seconds_is_found(monitor):
    sound = np.r_[flight(74, 30)[RATE:], flight(75, 6, faulty=True)]
    assert [scan(monitor, s).verdict for s in (sound, whole(sound))] == ["anomalous"] * 2


def test_a_flight_that_ends_as_a_gross_fault_begins_is_not_healthy(monitor):
    sound = np.r_[flight(74, 30), flight(75, 4, faulty=True)]
    for finding in (scan(monitor, sound), scan(monitor, np.r_[sound, motors_off(8)])):
        assert finding.reason == "sounds faulty in its last 4 s, too few to be sure"
    assert scan(monitor, np.r_[sound, flight(76, 8)]).verdict == "healthy"


@pytest.mark.parametrize(("faulty", "verdict"), [(False, "unusable"), (True, "anomalous")])
def test_a_recording_that_cannot_be_read_to_its_end_says_why(monitor, faulty, verdict):
    finding = scan(monitor, np.r_[flight(77, 140, faulty=faulty), np.nan])
    assert (finding.verdict, finding.flight_seconds > 60) == (verdict, True)
    assert "NaN" in (finding.damage if faulty else finding.reason)


@pytest.mark.parametrize("damage", [Damage(missing=9.0), Damage(unread="has a second track")])
def test_a_recording_that_has_lost_a_real_part_is_not_healthy(monitor, damage):
    records = scan(monitor, flight(78, 60)).records
    assert monitor.finding("", records, 0, 60, Damage(missing=1.0)).verdict == "healthy"
    finding = monitor.finding("", records, 0, 60, damage)
    assert (finding.verdict, finding.reason) == ("unusable", str(damage))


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


def test_a_saved_monitor_gives_the_same_findings_by_the_same_rules(monitor, tmp_path):
    strict = replace(monitor, rules=replace(monitor.rules, ending=1))
    strict.save(tmp_path / "drone.pth")
    loaded = rotorear.load_monitor(tmp_path / "drone.pth")
    assert (loaded.rules, loaded.smallest_faults) == (strict.rules, strict.smallest_faults)
    assert scan(loaded, flight(56, faulty=True)) == scan(strict, flight(56, faulty=True))


def test_scanning_keeps_no_audio(monitor, tmp_path):
    def peak(minutes):
        path = write(tmp_path / "long.wav", np.tile(flight(57), 3 * minutes), subtype="PCM_16")
        tracemalloc.start()
        assert monitor.scan(path).seconds == 60 * minutes
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(12) < 1.2 * peak(3)


@given(st.lists(st.integers(1, 900), min_size=1, max_size=8))
def test_an_overview_keeps_the_order_and_the_mean_of_its_rows(sizes):
    overview, rows = TimeBins(1), np.arange(sum(sizes), dtype=np.float32)[:, None]
    for part in np.split(rows, np.cumsum(sizes)[:-1]):
        overview.add(part)
    assert (np.diff(overview.means()[:, 0]) > 0).all()
    assert overview.means().mean() == pytest.approx(rows.mean(), rel=0.02)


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
