"""How `scan` ends, and what it will write over."""

import csv
import io
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from support.containers import video
from support.flights import enrolled, flight
from support.sounds import RATE, write

SCAN = ("scan", "--model", "drone.pth")
LIVE = (*SCAN, "-", "--rate", RATE, "--encoding", "f32le", "--follow", "--log", "log.csv")
FAULTY = flight(12, 60, faulty=True)


@pytest.fixture(autouse=True)
def model(cli):
    enrolled().save("drone.pth")


@pytest.fixture
def stdin(monkeypatch):
    """Connects samples to standard input. `interrupt` is called once 20 s have been read."""

    def connect(samples, interrupt=lambda: None):
        class Input(io.BufferedReader):
            def read1(self, size):
                if self.tell() == 20 * 4 * RATE:
                    interrupt()
                return super().read1(4 * RATE)

        samples.astype("<f4").tofile("input.raw")
        files.append(io.TextIOWrapper(Input(io.FileIO("input.raw"))))
        monkeypatch.setattr(sys, "stdin", files[-1])

    files = []
    yield connect
    for file in files:
        file.close()


def logged():
    with open("log.csv", encoding="utf-8", newline="") as file:
        [row] = csv.DictReader(file)
    return row


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGHUP")
def test_a_hang_up_ends_a_live_scan_with_its_finding(cli, stdin):
    stdin(FAULTY, lambda: [signal.raise_signal(signal.SIGHUP) for _ in range(2)])
    outcome, row = cli(*LIVE), logged()
    assert (outcome.code, row["verdict"], float(row["seconds"])) == (1, "anomalous", 20)
    assert (row["reason"], row["dated_by"]) == ("was ended by SIGHUP", "clock")
    assert "The scan was ended by SIGHUP." in outcome.err


def test_a_closed_output_ends_a_live_scan_with_its_finding(cli, stdin, monkeypatch):
    stdin(FAULTY)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        outcome, row = cli(*LIVE), logged()
    assert (outcome.code, row["verdict"]) == (1, "anomalous")
    assert float(row["seconds"]) < 20
    assert "was ended by its output closing" in row["reason"]
    assert "was ended by its output closing" in outcome.err


def test_a_nan_ends_a_live_scan_with_its_finding(cli, stdin):
    stdin(np.r_[flight(13, 20), np.nan, flight(14, 20)])
    outcome, row = cli(*LIVE), logged()
    assert (outcome.code, row["verdict"], float(row["seconds"])) == (2, "unusable", 20)
    assert "has NaN" in row["reason"]
    assert "has NaN" in outcome.out


def test_a_closed_input_is_refused(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert "none is connected" in cli.refuses(*SCAN, "-")


def test_videos_are_judged_by_all_their_sound_at_a_player_s_times(cli):
    good, bad = flight(13, 12), FAULTY[: 12 * RATE]
    Path("late.mkv").write_bytes(video("matroska", [(10, np.r_[good, bad])], 34))
    Path("late but healthy.mp4").write_bytes(video("mp4", [(10, good)], 22))
    Path("two.mp4").write_bytes(video("mp4", [(0, good), (0, bad)], 12))
    cli(*SCAN, "late.mkv", "late but healthy.mp4", "two.mp4", "--csv", "table.csv")
    with open("table.csv", newline="") as file:
        late, healthy, two = csv.DictReader(file)
    assert (late["verdict"], late["intervals"]) == ("anomalous", "0:22 to 0:34")
    assert (healthy["verdict"], healthy["damage"]) == ("healthy", "")
    assert (two["verdict"], "-map 0:a:N" in two["reason"]) == ("unusable", True)


def test_a_table_is_replaced_unless_it_has_been_edited_or_is_a_log(cli):
    write(Path("a.wav"), flight(13, 10))
    for _ in range(2):
        cli.ok(*SCAN, "a.wav", "--csv", "table.csv", "--log", "log.csv")
    assert not Path("table.1.csv").exists()
    header, row = Path("table.csv").read_text("utf-8").splitlines()
    reordered = dict.fromkeys(["file", "verdict"]) | logged()
    for text in (f"{header},notes\n{row},new motor\n", ",".join(reordered) + "\n"):
        Path("table.csv").write_text(text, "utf-8")
        assert "left as it is" in cli.refuses(*SCAN, "a.wav", "--csv", "table.csv")
        assert Path("table.csv").read_text("utf-8") == text
    assert "two outputs" in cli.refuses(*SCAN, "a.wav", "--csv", "new.csv", "--log", "new.csv")
