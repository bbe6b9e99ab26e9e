"""The page that a scan writes."""

import os
import shutil
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.flights import enrolled, flight
from support.project import ROOT
from support.sounds import RATE, write

import rotorear
from rotorear.monitor import page
from rotorear.monitor.excerpts import Onsets
from rotorear.monitor.logbook import Entry
from rotorear.monitor.scanning import WindowBatch
from rotorear.monitor.trend import trend_charts


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((0, 9), [0, 1, 2]),
        ((8, 13), [7, 8, 9]),  # the alarm is a median, and need not start at a deviant window
        ((8, 9), [8]),
        ((997, 1020), [996, 997, 998]),
    ],
)
def test_the_onset_lies_mostly_in_the_stated_interval(interval, expected):
    deviant, onsets = np.isin(np.arange(1100), [5, 6, 400, *range(1000, 1020)]), Onsets()
    with onsets.file:
        for rows in np.array_split(np.arange(1100), 13):
            onsets.add(WindowBatch(rows[:, None].astype("f4"), None, deviant[rows]))
        first, sound = onsets.clip(*interval)
    assert (first, sound.tolist()) == (expected[0], expected)


def logged(days, alarms=()):
    start = datetime(2027, 1, 1, 9)
    return [
        Entry(
            start + timedelta(day),
            False,
            "",
            *(("anomalous", 2) if day in alarms else ("healthy", 0.3)),
            0,
        )
        for day in days
    ]


def test_the_trend_s_line_is_broken_over_pauses_and_where_the_verdict_changes():
    for entries, pieces in (
        (logged([0, 1, 2, 3]), 1),
        (logged([0, 1, 2, 12, 13]), 2),
        (logged([0, 7, 14, 21], alarms=[14, 21]), 2),
    ):
        [line] = [
            mark for mark in trend_charts(entries, enrolled())[0].marks if mark.kind == "line"
        ]
        assert line.path.count("M") == pieces


@given(st.floats(0, 3000))
def test_the_trend_s_ticks_are_few_and_at_round_dates(days):
    ticks = trend_charts(logged([0, days]), enrolled())[0].x.ticks
    assert 1 <= len(ticks) <= 5
    for tick, label in ticks.items():
        when = datetime(2001, 1, 1) + timedelta(seconds=round(tick * 86400))
        assert label in (f"{when:%H}:00", f"{when.day} {when:%b}", f"{when:%b %Y}")
        assert when.minute == 0


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids < in a file name")
def test_the_scan_page_in_a_browser(cli, browse):
    enrolled().save("drone.pth")
    write(Path("card/a/2026-03-01.wav"), flight(10, 10))
    write(Path("card/b/2026-03-09 1405.wav"), np.r_[flight(11, 12), flight(12, 12, faulty=True)])
    Path("card/broken.wav").write_text("not audio")
    for folder in ("x", "<script>alert(1)"):
        Path("card", folder, "same").mkdir(parents=True)
        copy = shutil.copy("card/a/2026-03-01.wav", Path("card", folder, "same/take.wav"))
        os.utime(copy, (datetime(2026, 2, 20).timestamp(),) * 2)
    os.utime("card/broken.wav", (datetime(2026, 2, 21).timestamp(),) * 2)
    cli("scan", "card", "--model", "drone.pth", "--log", "log.csv", "--html", "scan.html")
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
    assert "anomalous on the latest flight, 9 Mar; last healthy 1 Mar." in shown.inner_text(
        "#history"
    )
    trend = shown.locator("#trend .chart").first
    assert trend.locator(".point span").all_inner_texts() == ["1 Mar", "9 Mar"]
    assert trend.locator(".point.hollow").get_attribute("data-tip").startswith("20 Feb: 0.")
    assert "limit 1.00" in trend.inner_text()
    assert "Next step: copy it from the recorder again" in shown.inner_text("#r2")
    assert all("0:10" in axis for axis in shown.locator("#r1 .x").all_inner_texts())
    for width in (620, 667, 790):
        shown.set_viewport_size({"width": width, "height": 800})
        assert shown.evaluate((ROOT / "tests/support/page_faults.js").read_text("utf-8")) == []
    assert "propeller imbalance" in shown.inner_text("#r1")
    assert "The onset, from 0:10" in shown.inner_text("#r1")
    assert shown.locator("#r1 .outline").count() >= 1
    shown.wait_for_function(
        "() => [...document.querySelectorAll('audio')].every(a => a.readyState)"
    )
    durations = shown.locator("audio").evaluate_all("all => all.map(a => a.duration)")
    assert durations == pytest.approx([6, 4], abs=0.3)


def test_a_page_of_500_long_faulty_recordings_stays_under_20_mb():
    rng = np.random.default_rng(0)
    sound = np.concatenate([flight(n, 10, faulty=n > 0) * rng.uniform(0.2, 2) for n in range(25)])
    built = page.ScanPage(enrolled(), Path("drone.pth"))
    assert built.scan(rotorear.Recording(sound, RATE)).verdict == "anomalous"
    built.items *= 500
    assert 2e6 < len(built.html().encode()) < 20e6


def test_a_marginal_alarm_is_told_from_a_clear_one():
    built = page.ScanPage(enrolled(), Path("drone.pth"))
    clear = built.scan(rotorear.Recording(flight(12, 12, faulty=True), RATE))
    assert "Well over the limit</span>, for 0:12 of the 0:12 judged" in built.html()
    assert "Marginal" not in built.html()
    built.items[0].finding = replace(clear, score=1.09, intervals=[(2.0, 12.0)])
    assert "Marginal:</span> only just over the limit, for 0:10 of the 0:12" in built.html()
    assert "Possible cause" in built.html()
    assert "Likely cause" not in built.html()
