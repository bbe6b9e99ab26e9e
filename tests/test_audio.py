import struct
import tracemalloc

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from sounds import RATE, hum, write

from rotorear import clips as clips_module
from rotorear.audio import Recording, find_audio, read_windows, rebatch
from rotorear.clips import Clip, Clips
from rotorear.errors import UnusableAudioError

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
    found = windows(Recording(np.arange(length, dtype=np.float32), RATE))
    assert len(found) == -(-length // WINDOW)
    assert (np.diff(found) == 1).all()
    assert found[-1, -1] == length - 1
    assert (found[:-1, 0] == np.arange(len(found) - 1) * WINDOW).all()


def test_half_a_window_is_mirrored_and_less_is_refused():
    sound = hum(0, seconds=1)
    np.testing.assert_array_equal(windows(Recording(sound, RATE))[0], np.r_[sound, sound[::-1]])
    with pytest.raises(UnusableAudioError, match="at least 1 s"):
        windows(Recording(sound[:-1], RATE))


def test_integer_arrays_are_scaled_like_pcm_files():
    sound = hum(0)
    found = windows(Recording((sound * 32768).astype(np.int16), RATE))
    np.testing.assert_allclose(found[0], sound, atol=1e-4)


def test_memory_does_not_grow_with_length(tmp_path):
    def peak(minutes):
        path = write(tmp_path / "long.wav", np.tile(hum(0), 30 * minutes), subtype="PCM_16")
        tracemalloc.start()
        count = sum(map(len, Clips([Clip("long", path)], RATE).batches(8)))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 30 * minutes
        return used

    assert peak(10) < 1.5 * peak(1)


@pytest.mark.parametrize("front_end", [None, lambda audio: 2 * audio[:, :100]])
@pytest.mark.parametrize("budget", [2**30, 1000, 0])
def test_clips_give_the_same_rows_whether_kept_or_read_again(monkeypatch, front_end, budget):
    monkeypatch.setattr(clips_module, "_KEPT_BYTES", budget)
    monkeypatch.setattr(clips_module, "_CLIPS_AT_ONCE", 3)
    sounds = [hum(n, seconds=seconds) for n, seconds in enumerate([3, 20, 2, 2, 5, 20, 20, 2])]
    clips = [Clip(str(n), Recording(sound, RATE)) for n, sound in enumerate(sounds)]
    audio = np.concatenate([windows(clip.source) for clip in clips])
    clips.insert(2, Clip("silent", Recording(np.zeros(WINDOW), RATE)))
    rows = Clips(clips, RATE, skip_bad=True, front_end=front_end).batches(4)
    np.testing.assert_array_equal(np.concatenate(list(rows)), (front_end or np.copy)(audio))


def test_clips_with_a_front_end_are_decoded_once_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(clips_module, "_KEPT_BYTES", 10 * WINDOW * 4)
    monkeypatch.setattr(clips_module, "_CLIPS_AT_ONCE", 32)
    path = write(tmp_path / "clip.wav", hum(0))
    tracemalloc.start()
    clips = Clips([Clip("clip", path)] * 1000, RATE, threads=1, front_end=lambda x: -x[:, :100])
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert sum(map(len, clips.batches(64))) == 1000
    assert used < 250 * WINDOW * 4


@pytest.mark.parametrize(
    ("rate", "channels", "frames", "reason"),
    [
        (2_000_000, 1, 100, "2000000 Hz"),
        (10, 1, 100, "10 Hz"),
        (RATE, 200, 100, "200 channels"),
        (1000, 1, 25 * 3600 * 1000, "25 h"),
    ],
)
def test_limits_are_enforced_from_the_header(tmp_path, rate, channels, frames, reason):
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
