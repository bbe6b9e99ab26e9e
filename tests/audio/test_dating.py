import os
from datetime import datetime

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.containers import SOUND, chunk, encode
from support.sounds import RATE

from rotorear.audio.dating import recorded_at

WRITTEN = datetime(2024, 5, 6, 7, 8, 9)


def dated(path, tags=b""):
    path.write_bytes(encode("wav")[:12] + tags + encode("wav")[12:])
    os.utime(path, (WRITTEN.timestamp(),) * 2)
    return recorded_at(path)


def moment(text):
    return datetime.fromisoformat(text).astimezone()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2026-05-03_0930", "2026-05-03 09:30"),
        ("DJI_20260503093059_0001", "2026-05-03 09:30:59"),
        ("PXL_20260503_093000676", "2026-05-03 09:30"),
        ("2026-05-03_09h30m15s", "2026-05-03 09:30:15"),
        ("20260503_093000_drone", "2026-05-03 09:30"),
        ("20260503T0012", "2026-05-03 00:12"),
        ("20260503_001200", "2026-05-03 00:12"),
        ("20260503_0930-1000", "2026-05-03 09:30"),
        ("20260503_093000-0012", "2026-05-03 09:30"),
        ("20260503T093000Z", "2026-05-03 09:30Z"),
        ("2026-05-03 09-30-00 UTC", "2026-05-03 09:30Z"),
        ("20260503T093000+1000", "2026-05-03 09:30+10:00"),
        ("20260503T093000-0330_site", "2026-05-03 09:30-03:30"),
        ("S20260503T093000676+1000", "2026-05-03 09:30+10:00"),
        ("20260503T093000.5+0545", "2026-05-03 09:30+05:45"),
        ("2026-05-03 at 09.30.00 AM", "2026-05-03 09:30"),
        ("Recording 2026-05-03 at 9.30.00\u202fPM", "2026-05-03 21:30"),
        ("2026-05-03 12.05 am", "2026-05-03 00:05"),
        ("2026-05-03 0930 amp test", "2026-05-03 09:30"),
        ("DJI_20260503_0012", "2026-05-03"),
        ("2026-05-03_0075", "2026-05-03"),
        ("2026-12-10_6500rpm", "2026-12-10"),
        ("2026-12-10_1500 rpm", "2026-12-10"),
        ("2026-12-10_2200mAh", "2026-12-10"),
        ("2026-05-03_7", "2026-05-03"),
        ("take 20261399 of 2026.05.03", "2026-05-03"),
    ],
)
def test_a_name_gives_the_date(tmp_path, name, expected):
    assert dated(tmp_path / f"{name}.wav") == (moment(expected), "name")


@pytest.mark.parametrize("name", ["ZOOM0001", "take 20261399", "03-05-2026", "20000101_000012"])
def test_a_file_s_own_time_is_known_to_be_a_guess(tmp_path, name):
    assert dated(tmp_path / f"{name}.wav") == (WRITTEN.astimezone(), "file time")


@pytest.mark.parametrize("stamp", [b"2025-02-0304:05:06", b"2025:02:0304-05-06"])
def test_a_broadcast_wav_s_tags_give_the_date_or_add_the_time_to_it(tmp_path, stamp):
    tags = chunk(b"bext", bytes(320) + stamp.ljust(282, b"\0"))
    for name in ("ZOOM0001", "2025-02-03_0001"):
        assert dated(tmp_path / f"{name}.wav", tags) == (moment("2025-02-03 04:05:06"), "tags")
    assert dated(tmp_path / "2025-06-07.wav", tags) == (moment("2025-06-07"), "name")


@pytest.mark.parametrize(("zone", "offset"), [("", "Z"), ("-5", "-05:00"), ("+5:30", "+05:30")])
def test_an_audiomoth_s_comment_gives_the_zone_that_its_name_lacks(tmp_path, zone, offset):
    note = f"Recorded at 09:30:00 03/05/2026 (UTC{zone}) by AudioMoth 0123456789ABCDEF.\0"
    tags = chunk(b"LIST", b"INFO" + chunk(b"ICMT", note.encode()))
    when, source = dated(tmp_path / "20260503_093000.WAV", tags)
    assert (when, source) == (moment(f"2026-05-03 09:30{offset}"), "tags")


def test_a_phone_s_tags_give_the_date(tmp_path):
    with av.open(tmp_path / "phone.m4a", "w") as container:
        container.metadata["creation_time"] = "2025-10-11T12:13:14Z"
        frame = av.AudioFrame.from_ndarray(SOUND[None].astype("f4"), "fltp", "mono")
        frame.rate, stream = RATE, container.add_stream("aac", RATE, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode()])
    assert recorded_at(tmp_path / "phone.m4a") == (moment("2025-10-11 12:13:14Z"), "tags")


@given(st.text("0123456789-_+. TZPMh", max_size=14))
def test_whatever_follows_a_date_leaves_the_day_as_it_is(tmp_path_factory, ending):
    when, source = dated(tmp_path_factory.getbasetemp() / f"2026-05-03_{ending}.wav")
    assert (when.date().isoformat(), source) == ("2026-05-03", "name")
