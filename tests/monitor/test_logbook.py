"""The log that a scan adds to."""

import csv
import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from support.flights import enrolled, flight
from support.sounds import write

from rotorear.monitor.logbook import Entry, Logbook, history

SCAN = ("scan", "--model", "drone.pth", "--log", "log.csv")


@pytest.fixture
def flights(cli):
    enrolled().save("drone.pth")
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


def test_scans_at_once_neither_lose_nor_double_a_row(cli):
    monitor = enrolled()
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


def test_the_log_says_where_each_date_came_from(cli, flights):
    os.utime("card/broken.wav", (datetime(2026, 3, 20, 8).timestamp(),) * 2)
    out = cli(*SCAN, "card").out
    dates = [(row["recorded"][:16], row["dated_by"]) for row in logged()]
    assert dates == [
        ("2026-03-01T00:00", "name"),
        ("2026-03-09T14:05", "name"),
        ("2026-03-20T08:00", "file time"),
    ]
    assert "anomalous on the latest flight, 9 Mar; last healthy 1 Mar; 1 unusable since." in out
    assert "anomalous on the latest flight, 9 Mar;" in cli(*SCAN, "card/a").out


@pytest.mark.parametrize(
    ("flights", "expected"),
    [
        (
            "h2 h6 a13 a14 a16",
            "anomalous on all 3 flights since 13 Jan; last healthy 6 Jan",
        ),
        ("h2 u4 h6", "healthy on all 2 flights since 2 Jan"),
        ("h2 a6 h13 h14", "healthy on all 2 flights since 13 Jan; last anomalous 6 Jan"),
        (
            "a2 h6 a13",
            "anomalous on the latest flight, 13 Jan; last healthy 6 Jan; "
            "1 anomalous before, the first 2 Jan",
        ),
        ("h6 a6", "anomalous on the latest flight, 6 Jan 09:01; last healthy 6 Jan 09:00"),
        (
            "h2 a6?",
            "anomalous on the latest flight, 6 Jan; last healthy 2 Jan; "
            "some of these dates are only when a file was last written",
        ),
    ],
)
def test_the_history_says_since_when(flights, expected):
    verdicts = {"h": "healthy", "a": "anomalous", "u": "unusable"}
    entries = [
        Entry(datetime(2027, 1, int(f[1:].strip("?")), 9, n), "?" in f, "", verdicts[f[0]], 1, 0)
        for n, f in enumerate(flights.split())
    ]
    assert history(entries) == f"By the log, the drone is {expected}."


def test_an_older_log_gains_a_column_and_keeps_its_form(cli, flights):
    header = "My drone\r\nid;verdict;score;note;recorded;model_id"
    row = 'r-1;healthy;0,25;"two\r\nlines; ""quoted""";2026-01-01;m-1'
    Path("log.csv").write_bytes(f"\ufeff{header}\r\n{row}\r\n".encode())
    Path("log.csv").chmod(0o600)
    mode = stat.S_IMODE(os.stat("log.csv").st_mode)
    cli(*SCAN, "card/a")
    text = Path("log.csv").read_bytes().decode()
    assert text.startswith("\ufeffMy drone")
    assert f"model_id;dated_by\r\n{row};\r\n" in text
    assert text.endswith(";name\n")
    assert stat.S_IMODE(os.stat("log.csv").st_mode) == mode


@pytest.mark.parametrize("line", [2, 3, 4])
def test_a_quote_that_is_not_closed_is_refused_by_its_line(cli, flights, line):
    cli(*SCAN, "card")
    lines = Path("log.csv").read_text("utf-8").splitlines()
    lines[line - 1] = lines[line - 1].replace(",drone.pth", ',"drone.pth')
    Path("log.csv").write_text(text := "\n".join(lines), "utf-8")
    assert f'line {line}: a quote (") is not closed' in cli.refuses(*SCAN, "card")
    assert Path("log.csv").read_text("utf-8") == text
