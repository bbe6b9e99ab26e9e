import io
import os
import struct
import tracemalloc

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support.sounds import RATE, hum, write

from rotorear.audio import (
    Recording,
    Stream,
    expand,
    find_audio,
    lowest_rate,
    read_windows,
    rebatch,
    to_mono,
)
from rotorear.errors import RotorearError, UnusableAudioError

WINDOW = 2 * RATE


def windows(source):
    return np.concatenate(list(read_windows(source, RATE, WINDOW)))


@pytest.mark.parametrize(
    ("name", "container", "subtype", "error"),
    [
        ("a.wav", "WAV", "PCM_U8", 0.15),
        ("a.wav", "WAV", "PCM_16", 1e-3),
        ("a.WAV", "WAV", "PCM_24", 1e-5),
        ("a.wav", "WAV", "PCM_32", 1e-6),
        ("a.wav", "WAV", "DOUBLE", 1e-6),
        ("a.wav", "FLAC", "PCM_24", 1e-5),
        ("a.ogg", "OGG", "VORBIS", 0.3),
        ("a.mp3", "MP3", "MPEG_LAYER_III", 0.3),
    ],
)
def test_formats_give_the_same_sound(tmp_path, name, container, subtype, error):
    sound = hum(0)
    write(tmp_path / name, sound, RATE, subtype, container)
    [path] = find_audio(tmp_path)
    assert np.std(windows(path)[0] - sound) < error * sound.std()


@pytest.mark.parametrize("seconds", [2, 24])
def test_other_rates_are_resampled_and_channels_averaged(tmp_path, seconds):
    left, right = hum(1, rate=44100, seconds=seconds), hum(2, rate=44100, seconds=seconds)
    path = write(tmp_path / "a.wav", np.stack([left, right], 1), 44100, "FLOAT")
    expected = soxr.resample((left + right) / 2, 44100, RATE)
    np.testing.assert_allclose(windows(path).ravel(), expected, atol=1e-5)


@given(st.integers(WINDOW, 25 * RATE))
def test_windows_cover_every_sample(length):
    samples = windows(Recording(np.arange(length, dtype=np.float32), RATE))
    assert len(samples) == -(-length // WINDOW)
    assert (np.diff(samples) == 1).all()
    assert samples[-1, -1] == length - 1
    assert (samples[:-1, 0] == np.arange(len(samples) - 1) * WINDOW).all()


def test_half_a_window_is_mirrored_and_less_is_refused():
    sound = hum(0, seconds=1)
    np.testing.assert_array_equal(windows(Recording(sound, RATE))[0], np.r_[sound, sound[::-1]])
    with pytest.raises(UnusableAudioError, match="at least 1 s"):
        windows(Recording(sound[:-1], RATE))


def test_integer_arrays_are_scaled_like_pcm_files():
    sound = hum(0)
    samples = windows(Recording((sound * 32768).astype(np.int16), RATE))
    np.testing.assert_allclose(samples[0], sound, atol=1e-4)


@pytest.mark.parametrize("channels", [1, 2])
def test_arrays_may_have_their_channels_first(channels):
    sound = np.tile(hum(0), (channels, 1))
    np.testing.assert_array_equal(windows(Recording(sound, RATE))[0], hum(0))


@pytest.mark.parametrize(("container", "piped"), [("WAV", False), ("WAV", True), ("FLAC", False)])
def test_memory_does_not_grow_with_length(tmp_path, container, piped):
    def peak(minutes):
        sound = np.tile(hum(0), 30 * minutes)
        path = write(tmp_path / "long.wav", sound, RATE, "PCM_16", container)
        source = Stream(io.BytesIO(path.read_bytes())) if piped else path
        tracemalloc.start()
        count = sum(map(len, read_windows(source, RATE, WINDOW)))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 30 * minutes
        return used

    assert peak(6) < 1.5 * peak(1)


@pytest.mark.parametrize(
    ("rate", "channels", "frames", "reason"),
    [
        (2_000_000, 1, 100, "2000000 Hz"),
        (10, 1, 100, "10 Hz"),
        (RATE, 200, 100, "200 channels"),
        (1000, 1, 25 * 3600 * 1000, "25 h"),
    ],
)
def test_what_is_past_a_limit_is_refused_at_once(tmp_path, rate, channels, frames, reason):
    size, path = frames * channels, tmp_path / "a.wav"
    fmt = struct.pack("<IHHIIHH", 16, 1, channels, rate, rate * channels, channels, 8)
    with path.open("wb") as file:
        file.write(b"RIFF" + struct.pack("<I", 36 + size) + b"WAVEfmt " + fmt)
        file.write(b"data" + struct.pack("<I", size))
        file.truncate(44 + size)
    with pytest.raises(UnusableAudioError, match=reason):
        next(read_windows(path, RATE, WINDOW))


@given(st.lists(st.integers(0, 12), max_size=8), st.integers(1, 9))
def test_rebatching_keeps_the_rows_and_fills_all_but_the_last_batch(sizes, size):
    rows = np.arange(sum(sizes))[:, None]
    batches = list(rebatch(np.split(rows, np.cumsum(sizes, dtype=int)[:-1]), size))
    expected = [rows[start : start + size] for start in range(0, len(rows), size)]
    assert [batch.tolist() for batch in batches] == [batch.tolist() for batch in expected]


def mono(*channels, rate=RATE, cuts=()):
    blocks = np.split(np.stack(channels, 1).astype(np.float32), cuts)
    return np.concatenate(list(to_mono([(block, rate) for block in blocks], rate)))


@pytest.mark.parametrize("rate", [RATE, 48000])
@pytest.mark.parametrize(("sign", "delay"), [(-1, 0), (-0.7, 0), (1, 1), (1, 3), (1, 29), (-1, 2)])
def test_channels_that_would_cancel_are_heard_through_one(rate, sign, delay):
    sound = hum(0, rate=rate, seconds=3)
    np.testing.assert_array_equal(mono(sound, sign * np.roll(sound, delay), rate=rate), sound)


def test_lines_do_not_cancel_under_each_microphone_s_own_noise():
    sound, noise = hum(0, seconds=3), np.random.RandomState(0).randn(2, 3 * RATE) * 0.1
    left, right = sound + noise[0], noise[1] - sound
    np.testing.assert_allclose(mono(left, right), left, atol=1e-7)


def test_channels_in_phase_are_averaged():
    sound, noise = hum(0, seconds=60), np.random.RandomState(0).randn(2, 60 * RATE) * 0.02
    left, right = sound + noise[0], 0.5 * sound + noise[1]
    np.testing.assert_allclose(mono(left, right), (left + right) / 2, atol=1e-7)


@pytest.mark.parametrize("offset", [0, 0.1])
def test_a_dead_channel_is_left_out(offset):
    sound, hiss = hum(0), np.random.RandomState(0).randn(WINDOW) * 1e-5 + offset
    np.testing.assert_array_equal(mono(hiss, sound), sound)
    np.testing.assert_array_equal(mono(sound, hiss, sound), sound)


def test_channels_may_turn_or_die_in_mid_flight():
    sound, second = hum(0, seconds=9), np.arange(9 * RATE) // RATE
    samples = mono(sound * (second < 6), np.where(second < 3, sound, -sound))
    for start, sign in [(0, 1), (3, 1), (6, -1)]:
        steady = slice(start * RATE + RATE // 100, (start + 3) * RATE)
        np.testing.assert_array_equal(samples[steady], sign * sound[steady])


@given(st.sets(st.integers(1, WINDOW - 1), max_size=6))
def test_the_mix_does_not_depend_on_how_blocks_are_cut(cuts):
    left, right = hum(0), np.r_[hum(1)[:RATE], -hum(0)[RATE:]]
    np.testing.assert_array_equal(mono(left, right, cuts=sorted(cuts)), mono(left, right))


def test_files_that_are_passed_over_are_named_once(tmp_path, plain_log):
    clutter = [".DS_Store", "._a.wav", "Thumbs.db", "README.md"]
    for name in ["a.wav", "b.MP4", "c.xyz", "notes.txt", *clutter]:
        (tmp_path / name).touch()
    assert [path.name for path in expand([tmp_path, tmp_path])] == ["a.wav", "b.MP4"]
    [message] = plain_log.messages
    assert "2 files" in message
    assert message.split()[-2:] == ["c.xyz", "notes.txt"]


@pytest.mark.skipif(os.name == "nt", reason="Windows lets only administrators make links")
def test_links_are_followed_but_never_in_a_circle(tmp_path):
    root = tmp_path / "root"
    files = [write(tmp_path / name, hum(0)) for name in ("root/z/a.wav", "far/b.wav", "c.wav")]
    links = {"again": root / "z", "z/up": root, "z/above": tmp_path, "far": tmp_path / "far"}
    for name, target in (links | {"self": root / "self"}).items():
        (root / name).symlink_to(target)
    assert find_audio(root) == [root / "far/b.wav", files[0]]


def test_a_folder_that_cannot_be_read_is_not_missed(tmp_path, monkeypatch):
    good, locked = write(tmp_path / "a.wav", hum(0)), tmp_path / "locked"
    locked.mkdir()

    def scandir(folder, real=os.scandir):
        if folder == str(locked):
            raise PermissionError(13, "Permission denied", folder)
        return real(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    assert expand([tmp_path]) == [good, locked]
    with pytest.raises(RotorearError, match="locked"):
        find_audio(tmp_path)


def test_unusable_files_do_not_lower_the_lowest_rate():
    unusable = [np.zeros(WINDOW), np.full(WINDOW, np.nan), hum(0)[:100]]
    sources = [Recording(hum(0), RATE), *(Recording(sound, 8000) for sound in unusable)]
    assert lowest_rate(sources) == RATE
    assert lowest_rate([*sources, Recording(hum(0), 8000)]) == 8000
