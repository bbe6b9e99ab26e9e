"""Decoding with FFmpeg, to the end of the file whatever its header says or its middle holds."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

import av

from rotorear.audio import flac
from rotorear.audio.content import Content, Part, View
from rotorear.audio.damage import Damage, Gap
from rotorear.audio.parts import is_unfinished_ogg, split
from rotorear.audio.sources import MAX_HOURS, Block, Pcm, Source, Stream, check_limits
from rotorear.audio.track import READ_BYTES, NoTrackError, Track, open_track, samples_of
from rotorear.errors import UnusableAudioError

_SMALL_FILE = 2**22  # bytes, which are soon decoded however long they last
_JITTER = 0.1  # seconds by which the time stamps of an undamaged file may be off
_TAGS = (b"TAG", b"ID3")


class Decoder:
    """Iterates over the blocks of some content, and notes what was lost in `damage`."""

    def __init__(self, source: Source, content: Content, damage: Damage) -> None:
        self._source, self._content, self._damage = source, content, damage
        self._seconds = 0.0

    def __iter__(self) -> Iterator[Block]:
        problem = None
        for part in self._parts():
            before = self._seconds
            blocks = self._pcm(part.view, part.pcm) if part.pcm else self._demuxed(part)
            try:
                for samples, rate in blocks:
                    after = self._seconds + len(samples) / rate
                    check_limits(self._source, rate, samples.shape[1], after)
                    yield samples, rate
                    self._seconds = after
            except (av.FFmpegError, NoTrackError) as error:
                problem = problem or _explain(error, part)
                self._cut_short()
            part.view.check()
            if part.promised:
                end = part.view.finish()
                if part.promised.start < end < part.promised.stop:
                    share = (part.promised.stop - end) / (end - part.promised.start)
                    self._cut_short(share * (self._seconds - before))
        if problem and not self._seconds:
            raise UnusableAudioError(self._source, problem)

    def _parts(self) -> Iterable[Part]:
        if isinstance(source := self._source, Stream) and source.rate is not None:
            pcm = Pcm(source.encoding, source.rate, source.channels)
            return [Part(View(self._content, 0, None), pcm=pcm)]
        return split(self._content)

    def _cut_short(self, missing: float = 0.0) -> None:
        self._damage.cut_short = True
        self._damage.missing += missing

    def _pcm(self, view: View, pcm: Pcm) -> Iterator[Block]:
        """Samples go straight to the codec: with a demuxer, a clip takes six times as long."""
        check_limits(self._source, pcm.rate, pcm.channels)
        seconds = ((view.end or view.start) - view.start) / pcm.frame_bytes / pcm.rate
        check_limits(self._source, pcm.rate, pcm.channels, seconds)
        codec = av.AudioCodecContext.create(f"pcm_{pcm.encoding}", "r")
        assert isinstance(codec, av.AudioCodecContext)
        codec.sample_rate, codec.layout = pcm.rate, "mono"
        rest = b""
        while more := view.take(READ_BYTES):
            data = rest + more
            whole = len(data) - len(data) % pcm.frame_bytes
            rest = data[whole:]
            for frame in codec.decode(av.Packet(data[:whole])) if whole else ():
                yield samples_of(frame).reshape(-1, pcm.channels), pcm.rate

    def _demuxed(self, part: Part) -> Iterator[Block]:
        size, view = self._content.size, part.view
        if part.demuxer == "flac" and size and size - view.start <= flac.CLIP_BYTES:
            frames = flac.decode_clip(self._content.read(view.start, size - view.start))
            if frames:
                view.position = size
                yield from ((samples_of(frame), frame.sample_rate) for frame in frames)
                return
        with open_track(view, part.demuxer) as track:
            if size and (size > _SMALL_FILE or track.stated > MAX_HOURS * 3600):
                self._refuse_if_too_long(View(self._content, view.start, size), part.demuxer)
            before = self._seconds + self._damage.lost
            yield from self._spliced(track, view)
            if not (covered := self._seconds + self._damage.lost - before) and track.failed:
                raise NoTrackError("cannot be decoded (none of its packets is valid)")
            missing = track.stated - max(covered, track.reach) if track.states_length else 0
            if missing > (1e-3 if track.kind == "flac" else 2 * _JITTER):
                self._cut_short(missing)
            elif is_unfinished_ogg(view) if track.kind == "ogg" else track.broke_off:
                self._cut_short()

    def _spliced(self, track: Track, view: View) -> Iterator[Block]:
        """A track's blocks, noting the gaps between them."""
        due: float | None = None  # where the next frame should be, in the track's own unit
        seconds = extent = 0.0
        form = None
        for frame in track.frames():
            if form != (form := (frame.rate, frame.samples.shape[1])) and not frame.after_failure:
                due, seconds, extent = None, 0.0, 0.0  # another file, joined to this one
            seconds, extent = seconds + len(frame.samples) / frame.rate, extent + frame.extent
            if frame.start is not None and due is not None and frame.start > due:
                gap = (frame.start - due) * seconds / extent
                exact = frame.after_failure or track.counts_bytes or track.kind == "flac"
                tag = track.counts_bytes and self._content.read(view.start + int(due), 3) in _TAGS
                if gap > (1e-3 if exact else _JITTER) and (frame.after_failure or not tag):
                    self._damage.gaps.append(Gap(self._seconds, gap))
            due = None if frame.start is None else frame.start + frame.extent
            yield frame.samples, frame.rate

    def _refuse_if_too_long(self, view: View, demuxer: str | None) -> None:
        """Spare decoding a day of sound: seek past the limit, and see whether any is there."""
        with contextlib.suppress(av.FFmpegError, NoTrackError), open_track(view, demuxer) as track:
            if track.stated > MAX_HOURS * 3600:
                codec = track.stream.codec_context
                for time in itertools.islice(track.times_from(MAX_HOURS * 3600), 1000):
                    check_limits(self._source, codec.sample_rate, codec.channels, time)
        view.check()


def _explain(error: Exception, part: Part) -> str:
    if part.demuxer in ("mov", "caf") and part.view.content.size is None:
        return "cannot be decoded (its index comes after its sound, so it cannot be piped)"
    if isinstance(error, NoTrackError):
        return str(error)
    if part.demuxer == "mov":
        return "cannot be decoded (its index is missing or damaged, as when a recording breaks off)"
    return "cannot be decoded (it is in no known audio format, or its header is damaged)"
