"""A file is heard to its end, or else what went unheard is counted and named."""

import math

import numpy as np
import pytest
from support.containers import (
    ALL,
    FORMATS,
    SECONDS,
    SOUND,
    Pipe,
    assert_whole,
    encode,
    hear,
    mux,
    video,
)
from support.sounds import RATE

from rotorear.audio import Encoded, Stream, read_blocks, read_windows
from rotorear.errors import UnusableAudioError

NOISE = np.random.RandomState(1).bytes(2**18)


@pytest.mark.parametrize("first", ["wav", "aiff", "flac", "opus", "mp3", "m4a", "webm", "ts"])
@pytest.mark.parametrize("second", ["wav", "vorbis", "mp3", "bare mp3", "aac", "m4a", "ts"])
def test_a_file_that_is_joined_to_another_format_is_heard_or_counted(first, second):
    sound, damage = hear(encode(first) + encode(second))
    if first in ("flac", "opus", "webm", "ts") and second in ("bare mp3", "aac"):
        assert damage.lost > 1  # so few frames without a header are not recognised behind a trailer
    else:
        assert len(sound) / RATE == pytest.approx(2 * SECONDS, abs=0.5)
        assert damage.lost < 0.5


@pytest.mark.parametrize("first", ["wav", "flac", "opus", "aac", "webm"])
def test_joined_formats_are_heard_through_a_pipe(first):
    assert_whole(Stream(Pipe(encode(first) + encode("vorbis"))), 2 * SECONDS)


@pytest.mark.parametrize("second", ["flac", "mp3", "m4a"])
def test_a_file_that_follows_a_wav_of_no_stated_length_is_not_taken_for_samples(second):
    assert_whole(bytes(mux(Pipe(), "wav").content) + encode(second), 2 * SECONDS)


def test_a_joined_file_that_cannot_be_decoded_is_a_loss_of_unknown_length():
    sound, damage = hear(encode("wav") + encode("m4a")[:20000])
    assert (len(sound), damage.lost) == (len(SOUND), math.inf)
    assert "goes on after 6.0 s with a part that cannot be decoded (its index" in str(damage)


@pytest.mark.parametrize("form", [form for form in ALL[ALL.index("flac") :] if form != "m4a"])
@pytest.mark.parametrize("filling", [NOISE, bytes(2**18)], ids=["garbage", "zeros"])
def test_an_end_that_gives_no_sound_is_counted(form, filling):
    half = len(encode(form)) // 2
    sound, damage = hear(encode(form)[:half] + filling[:half])
    assert 1.5 < len(sound) / RATE < 3.5
    assert len(sound) / RATE + damage.lost == pytest.approx(SECONDS, abs=1)


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("pids", [(256, 512), (256, 512, 256)])
def test_sound_that_moves_to_another_stream_is_followed(pids, piped):
    content = b"".join(video("mpegts", [(0, SOUND)], 6, mpegts_start_pid=str(n)) for n in pids)
    assert_whole(Stream(Pipe(content)) if piped else content, len(pids) * SECONDS, 0.5)


@pytest.mark.parametrize("container", ["mp4", "matroska", "mpegts"])
def test_a_second_track_is_a_loss_unless_it_is_silent(container):
    sound, damage = hear(video(container, [(0, SOUND), (0, SOUND[::-1])], 6))
    assert (len(sound) / RATE, damage.lost) == (pytest.approx(SECONDS, abs=0.2), math.inf)
    assert "ffmpeg -i FILE -map 0:a:N" in str(damage)
    assert_whole(video(container, [(0, SOUND), (0, 0 * SOUND)], 6))


def test_a_second_track_that_follows_the_first_is_not_passed_over():
    assert hear(video("matroska", [(0, SOUND), (7, SOUND)], 13))[1].lost == math.inf


@pytest.mark.parametrize("container", ["mp4", "matroska"])
def test_sound_that_starts_late_has_the_times_that_a_player_shows(container):
    content = video(container, [(10, SOUND)], 16)
    sound = assert_whole(content, 16)
    assert np.flatnonzero(abs(sound) > 0.02)[0] / RATE == pytest.approx(10, abs=0.1)
    # Silence would be no part of a clip to learn from or to score.
    clip = np.concatenate([block for block, _ in read_blocks(Encoded(content, "file"))])
    assert len(clip) / RATE == pytest.approx(SECONDS, abs=0.2)


@pytest.mark.parametrize(("container", "codec"), [("asf", "wmav2"), ("matroska", "aac")])
def test_a_picture_that_outlasts_the_sound_is_no_loss(container, codec):
    assert_whole(content := video(container, [(0, SOUND)], 20, codec))
    assert hear(content[: len(content) // 2])[1].lost > 10


def test_a_large_header_is_no_loss_but_a_lost_beginning_is():
    assert_whole(bytes(mux(Pipe(), "flac", metadata_header_padding="500000").content))
    content = bytes(mux(Pipe(), "flac").content)
    sound, damage = hear(content[:8400] + bytes(70_000) + content[78_400:])
    assert len(sound) / RATE < 3.5
    assert damage.gaps[0][0] == 0
    assert damage.lost > 1


def test_the_length_that_a_piped_avi_makes_up_is_not_believed(monkeypatch):
    monkeypatch.setitem(FORMATS, "avi", ("avi", "libmp3lame", {}))
    assert_whole(bytes(mux(Pipe(), "avi").content))


def test_a_caller_that_does_not_ask_about_damage_is_not_given_half_a_file():
    for content, cause in (
        (encode("flac")[: len(encode("flac")) // 2], "cut short"),
        (video("mp4", [(0, SOUND), (0, SOUND)], 6), "more than one audio track"),
    ):
        with pytest.raises(UnusableAudioError, match=cause):
            list(read_windows(Encoded(content, "file"), RATE, RATE))


class Endless(Pipe):
    def __init__(self, content, filling):
        super().__init__(content)
        self.filling = filling

    def read(self, size):
        return super().read(size) or self.filling[:size]


@pytest.mark.parametrize("filling", [NOISE, bytes(2**18)], ids=["garbage", "zeros"])
def test_an_endless_pipe_without_sound_is_given_up(filling):
    with pytest.raises(UnusableAudioError, match="no known audio format"):
        hear(Stream(Endless(b"", filling)))
    sound, damage = hear(Stream(Endless(encode("opus"), filling)))
    assert (len(sound), damage.lost) == (len(SOUND), math.inf)
    assert "given up after 64 MB" in str(damage)
