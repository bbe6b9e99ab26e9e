"""The monitor in service: pushed samples, and pipes."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soxr
from support.flights import enrolled, flight, motors_off, scan
from support.project import ROOT
from support.sounds import RATE, hum, write

from rotorear import RotorearError
from rotorear.monitor import scanning

# A fault from 27 s to 40 s, between a start at 8 s and a stop at 58 s.
SORTIE = np.r_[
    motors_off(8),
    hum(0, seconds=19),
    hum(1, faulty=True, seconds=13),
    flight(82, 18),
    motors_off(6),
]
STATES = ["no rotors", "healthy", "anomalous", "healthy", "no rotors"]
PCM = (SORTIE * 2**15).astype("<i2").tobytes()


def test_pushed_samples_give_timely_events_and_their_files_finding():
    stereo = np.stack([soxr.resample(SORTIE, RATE, 44100)] * 2, axis=1)
    stream, events = enrolled().stream(44100, "array"), []
    for start in range(0, len(stereo), size := 4999):
        events += [((start + size) / 44100, e) for e in stream.push(stereo[start : start + size])]
    assert [event.state for _, event in events] == STATES
    heard, alarm = events[2]
    assert 27 < alarm.seconds <= heard <= 37
    assert (alarm.cause, alarm.rpm) == ("propeller imbalance", pytest.approx(8736, rel=0.01))
    pushed, whole = stream.close(), scan(enrolled(), stereo, 44100)
    assert pushed.score == pytest.approx(whole.score, abs=2e-3)
    assert (pushed.intervals, pushed.seconds) == (whole.intervals, whole.seconds)


def test_a_stream_refuses_bad_samples_and_needs_no_thread():
    threads, stream = threading.active_count(), enrolled().stream(RATE)
    with pytest.raises(RotorearError, match="NaN"):
        stream.push(np.full(9, np.nan))
    assert [event.state for event in stream.push(flight(83, 8))] == ["healthy"]
    assert (stream.finding().flight_seconds, threading.active_count()) == (8, threads)
    with pytest.raises(RotorearError, match="sampled at 8000 Hz"):
        enrolled().stream(8000).push(flight(83, 2))


@pytest.mark.parametrize(("size", "channels_first"), [(64, True), (16, True), (64, False)])
def test_short_pieces_keep_their_layout(size, channels_first):
    stereo, stream = np.stack([flight(85, 2)] * 2), enrolled().stream(RATE)
    for piece in np.split(stereo, [*range(size, 2 * RATE, size), 2 * RATE - 3, 2 * RATE - 1], 1):
        stream.push(piece if channels_first else piece.T)
    assert stream.close() == replace(scan(enrolled(), stereo), file="stream")


def test_a_first_piece_of_either_layout_needs_its_channels_named():
    with pytest.raises(RotorearError, match=r"stream\(channels=N\)"):
        enrolled().stream(RATE).push(np.zeros((2, 4)))
    stream = enrolled().stream(RATE, channels=2)
    assert stream.push(np.zeros((2, 4))) == []
    with pytest.raises(RotorearError, match="has 2 channels"):
        stream.push(np.zeros((3, 100)))


@pytest.mark.parametrize("rate", [16001, 22050, 96000])
def test_pieces_of_any_length_and_rate_give_their_files_finding(rate):
    sound, stream = soxr.resample(flight(86, 10), RATE, rate), enrolled().stream(rate, "array")
    cuts = np.sort(np.random.default_rng(rate).integers(len(sound), size=200))
    assert [e.state for piece in np.split(sound, cuts) for e in stream.push(piece)] == ["healthy"]
    assert stream.close().timeline == pytest.approx(
        scan(enrolled(), sound, rate).timeline, abs=2e-3
    )


def test_days_are_summed_up_and_their_records_dropped(monkeypatch):
    sound = np.r_[SORTIE, np.tile(flight(84), 4)]
    whole = scan(enrolled(), sound)
    monkeypatch.setattr(scanning, "DAY", 24)
    stream = replace(enrolled(), rules=replace(enrolled().rules, recent=8)).stream(RATE, "array")
    assert [event.state for event in stream.push(sound)] == [*STATES, "healthy"]
    found = stream.close()
    assert len(found.records) < 32 < len(whole.records)
    assert replace(found, rpm=0, bands=[], score=0) == replace(whole, rpm=0, bands=[], score=0)


def test_a_pipes_finding_is_its_files(cli, monkeypatch):
    enrolled().save("drone.pth")
    write(Path("sortie.wav"), np.frombuffer(PCM, "<i2"), subtype="PCM_16")

    def scanned(content, *words):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        outcome = cli("scan", *words, "--model", "drone.pth", "--json")
        assert outcome.code == 1
        return [json.loads(line) | {"file": ""} for line in outcome.out.splitlines()]

    [expected] = scanned(b"", "sortie.wav")
    assert scanned(Path("sortie.wav").read_bytes(), "-") == [expected]
    *events, last = scanned(PCM, "-", "--rate", RATE, "--follow")
    assert [event["state"] for event in events] == STATES
    assert (last["intervals"], last["cause"]) == (expected["intervals"], expected["cause"])
    assert "scan - --rate" in cli.refuses("scan", "sortie.wav", "--model", "m", "--rate", RATE)


def test_a_scan_imports_torch_only_for_a_model_that_needs_it(cli):
    """Exporting is slow, so .ci/check-onboard has the scan of an exported model."""
    Path("drone.pth").touch()
    program = "import sys; sys.modules['torch'] = None; from rotorear.cli import main; exit(main())"
    words = [sys.executable, "-c", program, "scan", "x.wav", "--model", Path("drone.pth").resolve()]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "needs torch" in done.stderr) == (2, True)


@pytest.mark.skipif(os.name == "nt", reason="Ctrl-C cannot be sent to one process")
def test_live_until_ctrl_c(tmp_path):
    enrolled().save(model := tmp_path / "drone.pth")
    words = ["scan", "-", "--rate", str(RATE), "--follow", "--model", model]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "rotorear", *words], cwd=ROOT, **pipes) as live:
        (watchdog := threading.Timer(60, live.kill)).start()
        live.stdin.write(PCM[: 2 * 36 * RATE])
        live.stdin.flush()
        lines = (line for line in live.stdout if not line.startswith(b" "))
        assert next(line for line in lines if line.startswith(b"anomalous  at 0:3"))
        live.send_signal(signal.SIGINT)
        assert next(lines).startswith(b"anomalous  stdin")
        assert live.wait(10) == 1
        watchdog.cancel()
