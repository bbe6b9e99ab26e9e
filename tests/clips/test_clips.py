import multiprocessing
import sys
import tracemalloc

import numpy as np
import pytest
from support.sounds import RATE, hum, write

from rotorear.audio import Recording, read_windows
from rotorear.clips import Clip, FrontEnd, ReadAhead, ahead, read_clips, reading, through

WINDOW = 2 * RATE
DOUBLED = FrontEnd("doubled", lambda audio: 2 * audio[:, :100])


def all_rows(clips):
    return np.concatenate(list(clips.batches(4)))


def test_memory_does_not_grow_with_length(tmp_path):
    def peak(minutes):
        path = write(tmp_path / "long.wav", np.tile(hum(0), 30 * minutes), subtype="PCM_16")
        tracemalloc.start()
        count = sum(map(len, read_clips([Clip("long", path)], RATE).batches(8)))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 30 * minutes
        return used

    assert peak(10) < 1.5 * peak(1)


@pytest.mark.parametrize("budget", [2**30, 1000, 0])
def test_clips_give_the_same_rows_whether_kept_read_again_or_sliced(monkeypatch, budget):
    monkeypatch.setattr(reading, "KEPT_BYTES", budget)
    monkeypatch.setattr(reading, "_CLIPS_AT_ONCE", 3)
    sounds = [hum(n, seconds=seconds) for n, seconds in enumerate([3, 20, 2, 2, 5, 20, 20, 2])]
    clips = [Clip(str(n), Recording(sound, RATE)) for n, sound in enumerate(sounds)]
    parts = [np.concatenate(list(read_windows(clip.source, RATE, WINDOW))) for clip in clips]
    clips.insert(2, Clip("silent", Recording(np.zeros(WINDOW), RATE)))
    audio = read_clips(clips, RATE, skip_bad=True)
    np.testing.assert_array_equal(all_rows(audio), np.concatenate(parts))
    for rows in (
        read_clips(clips, RATE, skip_bad=True, front_end=DOUBLED),
        through(audio, DOUBLED),
    ):
        np.testing.assert_array_equal(all_rows(rows), DOUBLED.apply(np.concatenate(parts)))
        assert [clip.name for clip in rows[[4, 1]]] == ["4", "1"]
        np.testing.assert_array_equal(
            all_rows(rows[[4, 1]]), DOUBLED.apply(np.r_[parts[4], parts[1]])
        )


def test_clips_with_a_front_end_are_decoded_once_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "KEPT_BYTES", 10 * WINDOW * 4)
    monkeypatch.setattr(reading, "_CLIPS_AT_ONCE", 32)
    path = write(tmp_path / "clip.wav", hum(0))
    tracemalloc.start()
    clips = read_clips([Clip("clip", path)] * 1000, RATE, threads=1, front_end=DOUBLED)
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert sum(map(len, clips.batches(64))) == 1000
    assert used < 250 * WINDOW * 4


def read_ahead(paths):
    started = ReadAhead(paths, RATE, WINDOW, workers=1)
    for worker in multiprocessing.active_children():
        worker.join()
    return started.finish()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_reading_ahead_keeps_the_short_clips_that_need_no_word(tmp_path, monkeypatch):
    lengths = {"one": 2, "cut": 4, "three": 5, "long": 20, "short": 0.1, "last": 2}
    paths = [
        write(tmp_path / f"{k}.wav", hum(n, seconds=s)) for n, (k, s) in enumerate(lengths.items())
    ]
    paths[1].write_bytes(paths[1].read_bytes()[:-20_000])
    decoded = read_ahead(paths)
    assert [path.stem for path in decoded] == ["one", "three", "last"]
    clips = [Clip(path.stem, path) for path in paths]
    expected = read_clips(clips, RATE, skip_bad=True)
    monkeypatch.setattr(ahead, "KEPT_BYTES", 4 * WINDOW * 4)
    assert [path.stem for path in read_ahead(paths[::2] + paths[-1:])] == ["one", "three"]
    for path in decoded:
        path.unlink()
    found = read_clips(clips, RATE, skip_bad=True, decoded=decoded)
    assert (found.fingerprints, decoded) == (expected.fingerprints, {})
    np.testing.assert_array_equal(all_rows(found), all_rows(expected))
