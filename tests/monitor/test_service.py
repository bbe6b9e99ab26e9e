"""A drone over weeks: the log, the scan page, `info` and the demo."""

import csv
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from support.flights import flight
from support.project import ROOT, unpacked
from support.sounds import RATE, write

import rotorear
from rotorear.monitor import page
from rotorear.monitor.logbook import Logbook
from rotorear.monitor.onsets import Onsets
from rotorear.monitor.scanning import WindowBatch

SCAN = ("scan", "--model", "drone.pth", "--log", "log.csv")


@pytest.fixture(scope="module")
def monitor():
    return rotorear.enroll([rotorear.Recording(flight(n), RATE, f"flight {n}") for n in range(4)])


@pytest.fixture
def flights(cli, monitor):
    monitor.save("drone.pth")
    write(Path("card/a/2026-03-01.wav"), flight(10, 10))
    write(Path("card/b/2026-03-09 1405.wav"), np.r_[flight(11, 12), flight(12, 12, faulty=True)])
    Path("card/broken.wav").write_text("not audio")


def logged(delimiter=","):
    with open("log.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def test_each_finding_is_logged_once(cli, flights):
    outcome = cli(*SCAN, "card", "--json")
    assert "3 recordings: 1 healthy, 1 anomalous, 1 unusable." in outcome.err
    printed, rows = [json.loads(line) for line in outcome.out.splitlines()], logged()
    assert [row["verdict"] for row in rows] == ["healthy", "anomalous", "unusable"]
    assert rows[1]["recorded"].startswith("2026-03-09T14:05:00")
    assert (rows[1]["model"], float(rows[1]["rpm"])) == ("drone.pth", printed[1]["rpm"])
    assert float(rows[1]["imbalance"]) > float(rows[0]["imbalance"]) + 3

    Path("card").rename("archive")
    write(Path("=비행.wav"), flight(13, 10))
    write(Path("next/2026-03-01.wav"), flight(14, 10))  # another recording, by an earlier name
    assert (
        cli(*SCAN, "archive", "=비행.wav", "next").out.splitlines()[-1].startswith("5 recordings")
    )
    assert logged()[:3] == rows
    assert [Path(row["file"]).stem for row in logged()[3:]] == ["'=비행", "2026-03-01"]
    assert Path("log.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_log_that_a_spreadsheet_has_saved_goes_on_in_its_form(cli, flights):
    cli(*SCAN, "card/a")
    [row] = logged()
    row = {"my note": "new motor", **dict(reversed(row.items())), "score": "0,25"}
    Path("log.csv").write_text(f"{';'.join(row)}\r\n{';'.join(row.values())}", "utf-8-sig")
    cli(*SCAN, "card/a", "card/b", "--html", "page.html")
    first, second = logged(";")
    assert (first, second["verdict"], second["my note"]) == (row, "anomalous", "")
    assert float(second["score"].replace(",", ".")) > 1
    assert "among the 2 that the log has" in Path("page.html").read_text("utf-8")


def test_scans_at_once_neither_lose_nor_double_a_row(cli, monitor):
    paths = [write(Path(f"{n}.wav"), flight(n, 2)) for n in range(12)]
    finding = monitor.scan(paths[0])

    def add_all(order):
        log = Logbook(Path("log.csv"), monitor, Path("drone.pth"))
        for path in order:
            log.add(path, finding)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_all, [paths, paths[::-1], paths[6:]]))
    assert len({row["id"] for row in logged()}) == len(logged()) == 12


def test_only_a_log_is_added_to_and_only_one_model_is_taken(cli, flights, capsys):
    for other in ("card/a/2026-03-01.wav", "drone.pth", "card/broken.wav"):
        before = Path(other).read_bytes()
        assert "left as it is" in cli.refuses(*SCAN, "card/b", "--log", other)
        assert Path(other).read_bytes() == before
    cli(*SCAN, "card/b")
    assert "left as it is" in cli.refuses(
        "scan", "card", "--model", "drone.pth", "--csv", "log.csv"
    )
    with pytest.raises(SystemExit):
        cli(*SCAN, "card", "--model", "other.pth")
    assert "--model: is given twice" in capsys.readouterr().err


def test_the_onset_of_an_alarm_is_kept_among_many_knocks():
    deviant, onsets = np.arange(400) % 3 == 0, Onsets()
    deviant[199:220] = np.arange(199, 220) > 199
    for rows in np.array_split(np.arange(400), 13):
        onsets.add(WindowBatch(rows[:, None].astype("f4"), None, deviant[rows]))
    start, sound = onsets.near(201)
    assert (start, sound.tolist()) == (199, [199, 200, 201])


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids < in a file name")
def test_the_scan_page_in_a_browser(cli, flights, browse):
    for folder in ("x", "<script>alert(1)"):
        Path("card", folder, "same").mkdir(parents=True)
        shutil.copy("card/a/2026-03-01.wav", Path("card", folder, "same/take.wav"))
    cli(*SCAN, "card", "--html", "scan.html")
    shown = browse("scan.html")
    assert shown.inner_text("h1") == "1 of 5 recordings is anomalous"
    assert f"{datetime.now():%B %Y}" in (head := shown.inner_text("main > .note"))
    assert "drone.pth" in head
    names = shown.locator("#recordings a").all_inner_texts()
    assert names[:2] == ["2026-03-09 1405.wav", "broken.wav"]
    assert {"x/same/take.wav", "<script>alert(1)/same/take.wav"} < set(names)
    assert (shown.locator("script").count(), shown.locator("#trend .chart").count()) == (0, 2)
    for link, name in zip(shown.locator("#recordings a").all(), names, strict=True):
        assert name in shown.inner_text(f"{link.get_attribute('href')} h2")
    scales = shown.locator(".chart[aria-label^='The score'] .y").evaluate_all(
        "all => all.map(y => y.innerHTML)"
    )
    assert (len(scales), len(set(scales))) == (4, 1)
    assert "propeller imbalance" in shown.inner_text("#r1")
    assert "The onset, from 0:10" in shown.inner_text("#r1")
    assert shown.locator("#r1 .outline").count() >= 1
    shown.wait_for_function(
        "() => [...document.querySelectorAll('audio')].every(a => a.readyState)"
    )
    durations = shown.locator("audio").evaluate_all("all => all.map(a => a.duration)")
    assert durations == pytest.approx([6, 4], abs=0.3)


def test_a_page_of_500_long_faulty_recordings_stays_under_20_mb(monitor):
    rng = np.random.default_rng(0)
    sound = np.concatenate([flight(n, 10, faulty=n > 0) * rng.uniform(0.2, 2) for n in range(25)])
    built = page.ScanPage(monitor, Path("drone.pth"))
    assert built.scan(rotorear.Recording(sound, RATE)).verdict == "anomalous"
    built.items *= 500
    assert 2e6 < len(built.html().encode()) < 20e6


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        (
            "ensemble",
            ["format 1", "ensemble detector", "drone A: back, front", "24 clips", "sr 4000"],
        ),
        ("centroid", ["centroid detector"]),
        ("enrolment", ["An enrolment", "spectral", "threshold is 69.1", "2 recordings"]),
        ("classifier", ["classifier of environment, chainsaw", "18 clips"]),
    ],
)
def test_info_says_what_any_model_is(cli, tmp_path, name, facts):
    out = cli.ok("info", unpacked(f"format1/{name}.pth", tmp_path)).out
    assert [fact for fact in facts if fact not in out] == []
    assert "not written by rotorear" in cli.refuses("info", ROOT / "README.md")


def test_the_demo_of_ones_own_drone(cli):
    out = cli.ok("demo", "--own-drone").out
    assert "15 recordings" in out
    for cause in ("propeller imbalance", "one rotor off speed"):
        assert f"likely cause: {cause}" in out
    assert 'id="trend"' in Path("demo/own-drone/scan.html").read_text("utf-8")
    assert "8 recordings" in cli.ok("info", "demo/own-drone/drone.pth").out
