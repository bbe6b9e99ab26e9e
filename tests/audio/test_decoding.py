import contextlib
import io
import os
import struct
import sys

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from support.containers import (
    ALL,
    CHUNKED,
    COMPRESSED,
    FORMATS,
    SECONDS,
    SOUND,
    Pipe,
    assert_whole,
    chunk,
    encode,
    hear,
    mux,
)
from support.sounds import RATE, hum

from rotorear.audio import Encoded, Stream, read_blocks, read_windows, sources
from rotorear.errors import UnusableAudioError


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "FLAC"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize("seconds", [2, 21])
def test_samples_are_those_that_libsndfile_reads(container, subtype, seconds):
    sound = np.random.RandomState(0).uniform(-1, 1, (seconds * RATE + 1, 1 + (seconds > 2)))
    soundfile.write(file := io.BytesIO(), sound, RATE, subtype, format=container)
    found = np.concatenate([block for block, _ in read_blocks(Encoded(file.getvalue(), "file"))])
    expected = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32", always_2d=True)[0]
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_a_big_endian_wav_gives_the_samples_of_a_little_endian_one(subtype):
    soundfile.write(big := io.BytesIO(), SOUND, RATE, subtype, "BIG", "WAV")
    soundfile.write(little := io.BytesIO(), SOUND, RATE, subtype, "LITTLE", "WAV")
    assert big.getvalue().startswith(b"RIFX")
    np.testing.assert_array_equal(assert_whole(big.getvalue()), hear(little.getvalue())[0])


def test_24_bits_at_either_end_of_four_bytes_are_refused_by_name():
    fmt = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, RATE, 4 * RATE, 4, 24))
    content = chunk(
        b"RIFF", b"WAVE" + fmt + chunk(b"data", (SOUND * 2**23).astype("<i4").tobytes())
    )
    for source in (content, Stream(Pipe(content))):
        with pytest.raises(UnusableAudioError, match=r"S24_LE.*record as S24_3LE"):
            hear(source)


@pytest.mark.parametrize("subtype", ["PCM_24", "ULAW"])
def test_the_byte_that_pads_an_odd_size_is_neither_sound_nor_the_end(subtype):
    soundfile.write(file := io.BytesIO(), SOUND[:-1], RATE, subtype, format="WAV")
    once = hear(file.getvalue())[0]
    assert len(once) == len(SOUND) - 1
    np.testing.assert_array_equal(assert_whole(2 * file.getvalue(), 12), np.tile(once, 2))


@pytest.mark.parametrize("form", ["m4a", "opus", "vorbis"])
def test_an_encoder_s_delay_and_padding_are_left_out(form):
    assert np.corrcoef(assert_whole(encode(form), within=0), SOUND)[0, 1] > 0.9


@pytest.mark.parametrize("form", ["flac", "mp3", "m4a", "webm"])
def test_a_tag_that_is_not_utf8_does_no_harm(form):
    tagged = mux(io.BytesIO(), form, title="Zürich").getvalue()
    assert "Zürich".encode() in tagged
    assert_whole(tagged.replace("Zürich".encode(), "Zürich ".encode("latin-1")))


def test_an_mp3_is_one_uninterrupted_decode_without_delay_or_padding():
    soundfile.write(file := io.BytesIO(), hum(0, seconds=22), RATE, format="MP3")
    expected = soundfile.read(io.BytesIO(file.getvalue()))[0]
    np.testing.assert_allclose(assert_whole(file.getvalue(), 22, within=0), expected, atol=1e-5)


@pytest.mark.parametrize("form", ALL)
@pytest.mark.parametrize("second", [(RATE, 1), (48000, 2)])
def test_joined_files_are_all_heard(form, second):
    sound = assert_whole(encode(form) + encode(form, *second), 2 * SECONDS, 0.4)
    pitches = [abs(np.fft.rfft(sound[at * RATE :][:RATE])).argmax() for at in (2, SECONDS + 2)]
    assert pitches == pytest.approx([281, 281], abs=2)


@pytest.mark.parametrize("form", [form for form in FORMATS if form not in ("m4a", "rf64")])
def test_a_file_whose_header_was_never_finished_is_heard_whole_and_can_be_piped(form):
    content = bytes(mux(Pipe(), form).content)
    np.testing.assert_array_equal(
        assert_whole(content)[:RATE], assert_whole(Stream(Pipe(content)))[:RATE]
    )


def with_size(form, share):
    """A file whose header states only a share of its sound."""
    name, offset, code = {
        "rf64": (b"ds64", 16, "<Q"),
        "w64": (b"data", 16, "<Q"),
        "aiff": (b"SSND", 4, ">I"),
        "caf": (b"data", 4, ">Q"),
    }.get(form, (b"data", 4, "<I"))
    content = bytearray(encode(form))
    at = content.index(name) + offset
    struct.pack_into(code, content, at, int(share * struct.unpack_from(code, content, at)[0]))
    return bytes(content)


@pytest.mark.parametrize("form", CHUNKED)
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_stale_size_is_not_believed(form, share):
    np.testing.assert_array_equal(assert_whole(with_size(form, share)), hear(encode(form))[0])


@pytest.mark.parametrize("form", ["wav", "alaw", "aiff"])
def test_the_whole_file_s_size_is_not_needed(form):
    assert_whole(encode(form)[:4] + bytes(4) + encode(form)[8:], within=0)


PICTURE = np.random.RandomState(0).bytes(40001)
TRAILERS = {
    "LIST": chunk(b"LIST", b"INFO" + chunk(b"ICMT", PICTURE)),
    "id3": chunk(b"id3 ", b"ID3\3\0\0\0\2\x38\x41" + PICTURE),
    "bext and iXML": chunk(b"bext", PICTURE) + chunk(b"iXML", b"<BWFXML/>" * 999),
}


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_chunks_after_the_sound_are_not_sound(trailer, share):
    content = with_size("wav", share) + TRAILERS[trailer]
    np.testing.assert_array_equal(assert_whole(content), SOUND)
    assert_whole(Stream(Pipe(content)), within=1e-3)


@pytest.mark.parametrize(
    "trailer",
    [chunk(b"acme", PICTURE), b"ID3\3\0\0\0\2\x38\x41" + PICTURE, b"TAG" + bytes(125), bytes(9999)],
    ids=["unknown chunk", "ID3v2", "ID3v1", "unwritten space"],
)
@pytest.mark.parametrize("form", ["wav", "alaw"])
def test_other_trailers_are_not_sound(form, trailer):
    np.testing.assert_array_equal(assert_whole(encode(form) + trailer), hear(encode(form))[0])


@pytest.mark.parametrize("form", ["flac", "mp3", "bare mp3"])
def test_tags_are_not_damage(form):
    ape = b"APETAGEX" + struct.pack("<IIII8x", 2000, len(PICTURE) + 32, 1, 2**31)
    tag = ape + PICTURE + ape + b"TAG" + b"a flight".ljust(125, b"\0")
    tagged = b"ID3\3\0\0\0\2\x38\x41" + PICTURE + encode(form) + tag
    np.testing.assert_array_equal(assert_whole(tagged), hear(encode(form))[0])
    assert_whole(tagged + tagged, 2 * SECONDS, 0.4)


@pytest.mark.parametrize("form", [form for form in ALL if form not in ("bare mp3", "m4a", "ts")])
def test_a_file_that_is_cut_short_is_heard_and_said_to_be(form):
    sound, damage = hear(encode(form)[: int(0.72 * len(encode(form)))])
    assert 0.45 < len(sound) / RATE / SECONDS < 0.8
    assert "cut short" in str(damage)
    if form not in ("vorbis", "oga", "opus", "aac", "fragments"):  # these state no length
        assert len(sound) / RATE + damage.lost == pytest.approx(SECONDS, abs=0.15)


def test_a_cut_mp4_is_heard_if_its_index_came_first(tmp_path):
    whole = mux(str(tmp_path / "a.mp4"), "m4a", movflags="faststart")
    os.truncate(whole, os.path.getsize(whole) // 2)
    sound, damage = hear(tmp_path / "a.mp4")
    assert (len(sound) / RATE, damage.missing) == pytest.approx((3, 3), abs=0.3)
    with pytest.raises(UnusableAudioError, match="index is missing"):
        hear(encode("m4a")[:20000])


@pytest.mark.parametrize("form", COMPRESSED)
@pytest.mark.parametrize("filling", [PICTURE, bytes(40000)], ids=["garbage", "zeros"])
def test_a_hole_is_passed_and_measured(form, filling):
    content = encode(form)
    start, size = int(0.4 * len(content)), len(content) // 10
    sound, damage = hear(content[:start] + filling[:size] + content[start + size :])
    assert len(sound) / RATE + damage.lost == pytest.approx(SECONDS, abs=0.25)
    assert 0.4 < damage.lost < 2.2
    assert 1 < damage.gaps[0][0] < 3.1
    assert damage.missing is None


def test_damage_is_logged_once_and_ffmpeg_says_nothing(tmp_path, plain_log, capfd):
    content = encode("flac")
    (path := tmp_path / "a.flac").write_bytes(
        content[:30000] + PICTURE[:9000] + content[39000:-999]
    )
    for _ in range(2):
        list(read_windows(path, RATE, RATE))
    assert plain_log.messages == [f"{path} {hear(path)[1]}."]
    assert "is damaged" in plain_log.text
    assert "is cut short" in plain_log.text
    assert capfd.readouterr() == ("", "")


def flac_of(integers, depth, stated=None):
    """One frame of first differences, which can hold values that no encoder would write."""

    def field(value, bits):
        return format(int(value) % 2**bits, f"0{bits}b")

    def packed(bits):
        return int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8))

    def with_crc(data, polynomial):
        width = polynomial.bit_length() - 1
        remainder = int.from_bytes(data) << width
        while (shift := remainder.bit_length() - width - 1) >= 0:
            remainder ^= polynomial << shift
        return data + remainder.to_bytes(width // 8)

    size = field(len(integers), 16)
    info = 2 * size + field(0, 48) + field(RATE, 20) + field(depth - 1, 8)
    info += field(stated or len(integers), 36) + field(0, 128)
    header = with_crc(b"\xff\xf8\x70\0\0" + (len(integers) - 1).to_bytes(2), 0x107)
    body = "00010010" + field(integers[0], depth) + "0000001111" + field(26, 5)
    body += "".join(field(step, 26) for step in np.diff(integers))
    return b"fLaC\x80\0\0\x22" + packed(info) + with_crc(header + packed(body), 0x18005)


def test_flac_of_20_bits_or_with_a_sample_out_of_range():
    integers = np.arange(-500, 500) * 1000
    np.testing.assert_array_equal(hear(flac_of(integers, 20))[0], integers / 2**19)
    integers[9] = 2**23  # how one libsndfile wrote -1
    expected = np.where(integers == 2**23, -1, integers / 2**23)
    np.testing.assert_array_equal(hear(flac_of(integers, 24))[0], expected)


def test_a_flac_that_holds_more_than_it_states_is_heard_whole():
    content = bytearray(encode("flac"))
    content[22:26] = (2 * 1152).to_bytes(4)
    np.testing.assert_array_equal(assert_whole(bytes(content)), SOUND)


def test_the_limit_on_length_goes_by_what_is_there(monkeypatch):
    assert len(hear(flac_of(np.arange(1000), 24, stated=25 * 3600 * RATE))[0]) == 1000
    np.testing.assert_array_equal(hear(with_size("rf64", 1e6))[0], SOUND)
    monkeypatch.setattr(sources, "MAX_HOURS", 0.001)
    for content in (with_size("wav", 0.1), encode("bare mp3"), bytes(mux(Pipe(), "flac").content)):
        with pytest.raises(UnusableAudioError, match="the limit is"):
            hear(content)
        assert_whole(Stream(Pipe(content)))


def test_a_day_of_compressed_sound_is_refused_before_it_is_decoded():
    with av.open(file := io.BytesIO(), "w", "matroska") as out:
        audio = out.add_stream("flac", rate=1000, layout="mono", options={"frame_size": "60000"})
        minute = av.AudioFrame.from_ndarray(np.zeros((1, 60000), np.int16), "s16", "mono")
        minute.sample_rate = 1000
        packet = [*audio.encode(minute), *audio.encode()][0]
        for number in range(25 * 60):
            copy = av.Packet(bytes(packet))
            copy.stream, copy.time_base, copy.pts = audio, packet.time_base, number * 60000
            out.mux(copy)
    with pytest.raises(UnusableAudioError, match="the limit is 24 h"):
        next(read_blocks(Encoded(file.getvalue(), "file")))


@pytest.mark.parametrize("form", ["m4a", "ts"])
def test_a_video_s_sound_is_heard(form):
    assert_whole(encode(form, video=True))


def test_a_video_without_sound_is_said_to_have_none():
    with pytest.raises(UnusableAudioError, match="has no audio track"):
        hear(encode("m4a", video="only"))


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such names")
@pytest.mark.parametrize("name", ["concat:b.wav", "file:b.wav", "pipe:0", "\udcfc.wav"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    if sys.platform == "darwin" and not name.isascii():
        pytest.skip("macOS allows only names that are valid Unicode")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.wav").write_bytes(2 * encode("wav"))
    with pytest.raises(UnusableAudioError, match="does not exist"):
        hear(path := (tmp_path / name).relative_to(tmp_path))
    path.write_bytes(encode("m4a"))
    assert_whole(path)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile b.aac\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nb.aac\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.aac").write_bytes(encode("aac"))
    (tmp_path / "a.wav").write_text(playlist)
    with pytest.raises(UnusableAudioError, match="cannot be decoded"):
        hear(tmp_path / "a.wav")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no FIFOs")
def test_what_is_no_readable_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "fifo.wav")
    (tmp_path / "loop.wav").symlink_to("loop.wav")
    (tmp_path / "empty.wav").touch()
    reasons = {"fifo.wav": "a pipe", "loop.wav": "cannot be read", "empty.wav": "is empty"}
    for name, reason in reasons.items():
        with pytest.raises(UnusableAudioError, match=reason):
            list(read_windows(tmp_path / name, RATE, RATE))


@pytest.mark.parametrize("form", ["wav", "flac", "aac"])
@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, UnusableAudioError)]
)
def test_a_failure_in_mid_read_is_not_taken_for_the_end(form, failure, raised):
    class Failing(Pipe):
        def read(self, size):
            if self.given > len(self.content) / 2:
                raise failure
            return super().read(size)

    with pytest.raises(raised):
        hear(Stream(Failing(encode(form))))


@pytest.mark.parametrize(
    ("form", "seconds"), [("raw", 0.1), ("wav", 0.1), ("aac", 1), ("bare mp3", 1), ("opus", 1.5)]
)
def test_a_stream_s_first_window_does_not_wait_for_the_rest(form, seconds):
    raw = (SOUND * 2**15).astype("<i2").tobytes()
    pipe = Pipe(raw if form == "raw" else encode(form))
    [window] = next(read_windows(Stream(pipe, rate=RATE if form == "raw" else None), RATE, RATE))
    assert pipe.given / len(pipe.content) * SECONDS < 1 + seconds
    np.testing.assert_allclose(window.std(), SOUND.std(), rtol=0.15)


def test_raw_samples_may_be_split_between_reads():
    raw = Pipe(np.c_[SOUND, SOUND].astype("<f4").tobytes())
    found = assert_whole(Stream(raw, rate=RATE, channels=2, encoding="f32le"))
    np.testing.assert_array_equal(found, SOUND)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(ALL),
    st.dictionaries(st.integers(0, 120) | st.integers(0, 7999), st.integers(0, 255), max_size=6),
    st.integers(0, 200) | st.just(8000),
    st.booleans(),
)
def test_whatever_the_bytes_the_only_error_is_unusable_audio(form, changes, size, piped):
    content = bytes(changes.get(at, byte) for at, byte in enumerate(encode(form)[:size]))
    with contextlib.suppress(UnusableAudioError):
        for block, _ in read_blocks(Stream(Pipe(content)) if piped else Encoded(content, "file")):
            assert np.isfinite(block).all()
