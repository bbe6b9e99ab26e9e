import tracemalloc

import numpy as np
import pytest
from support.sounds import RATE, hum, write

from rotorear.audio import Recording, read_windows
from rotorear.clips import Clip, FrontEnd, apply_front_end, read_clips, reading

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
        apply_front_end(audio, DOUBLED),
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
