"""A run's worst misses and false alarms, to look at and to listen to."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import soundfile
import torch

from rotorear.audio import Samples, Source, read_windows
from rotorear.challenge.metric import Scored
from rotorear.challenge.report.runs import ReportedRun, drones_by_split
from rotorear.errors import RotorearError
from rotorear.features.bands import Band, HealthyProfile, Profile
from rotorear.lines import LineSpectra
from rotorear.pages.charts import Axis, Chart
from rotorear.pages.html import data_uri
from rotorear.pages.sound import spectrogram
from rotorear.storage.tables import name_key

_RATE, _SECONDS = 16000, 2
_REFERENCE_CLIPS = 40


@dataclass(frozen=True)
class Excerpt:
    clip: Scored
    picture: Chart
    audio: str


@dataclass
class Mistake:
    clip: Scored
    split: str
    outranked: float  # the share of its drone's opposite class that is ranked wrongly against it
    excerpts: list[Excerpt] = field(default_factory=list)  # of it, then of a typical healthy clip
    lines: Chart | None = None
    bands: list[Band] = field(default_factory=list)
    references: int = 0
    problem: str = ""  # why there are no excerpts


def worst_mistakes(run: ReportedRun, count: int) -> dict[str, list[Mistake]]:
    """The faulty clips that most healthy ones outscore, and the reverse, within each drone."""
    worst = {}
    for title, faulty, sign in (("misses", True, 1), ("false alarms", False, -1)):
        mistakes = []
        for split, drones in drones_by_split([run]).items():
            for clips in (run.clips(split, drone) for drone in drones):
                others = np.sort([sign * c.score for c in clips if c.faulty != faulty])
                members = [clip for clip in clips if clip.faulty == faulty]
                for clip in sorted(members, key=lambda c: sign * c.score)[:count]:
                    if wrong := len(others) - int(others.searchsorted(sign * clip.score, "right")):
                        mistakes.append(Mistake(clip, split, wrong / len(others)))
        worst[title] = sorted(mistakes, key=lambda mistake: -mistake.outranked)[:count]
        _illustrate(run, worst[title])
    return worst


def _illustrate(run: ReportedRun, mistakes: Sequence[Mistake]) -> None:
    lines = LineSpectra(_RATE)
    for mistake in mistakes:
        clip, files = mistake.clip, run.result.splits[mistake.split].audio
        if name_key(clip.name) not in files:
            mistake.problem = f"Its audio is not at hand: give --{mistake.split}-dir."
            continue
        clips = [clip, *_healthy_like(clip, run.clips(mistake.split, clip.drone))]
        try:
            audio = np.stack([_first_window(files[name_key(c.name)].source) for c in clips])
        except RotorearError as error:
            mistake.problem = str(error)
            continue
        hertz = lines.hertz.numpy()
        profile, *others = lines.profiles(lines(torch.from_numpy(audio)))
        reference = HealthyProfile.of(hertz, np.stack(others)) if len(others) > 1 else None
        if reference:
            mistake.bands, mistake.references = reference.deviations(profile), len(others)
        mistake.lines = _line_spectrum(hertz, profile, reference)
        mistake.excerpts = _excerpts(clips[:2], audio[:2], hertz)


def _healthy_like(clip: Scored, drone: Sequence[Scored]) -> list[Scored]:
    """The other healthy clips of its direction, first the one that scores at their median."""
    healthy = [c for c in drone if c.direction == clip.direction and not c.faulty and c is not clip]
    if not healthy:
        return []
    typical = sorted(healthy, key=lambda c: c.score)[(len(healthy) - 1) // 2]
    return [typical, *(c for c in healthy if c is not typical)][:_REFERENCE_CLIPS]


def _first_window(source: Source) -> Samples:
    return np.asarray(next(read_windows(source, _RATE, _SECONDS * _RATE, lenient=True))[0])


def _excerpts(clips: Sequence[Scored], audio: Samples, hertz: Profile) -> list[Excerpt]:
    """They share one gain and one colour scale, so that what differs is the sound."""
    audio = audio - audio.mean(1, keepdims=True)
    audio = 0.7 * audio / max(float(np.abs(audio).max()), 1e-9)
    levels, excerpts = spectrogram(audio, _RATE, hertz, 256), []
    for clip, sound, level in zip(clips, audio, levels, strict=True):
        time = Axis(0, _SECONDS, ticks={0: "0", 1: "1", 2: "2 s"})
        picture = Chart(f"Spectrogram of {clip.name}", time, Axis.of_bands(hertz), height=8)
        picture.spectrogram(level, float(np.percentile(levels, 99.8)))
        soundfile.write(file := io.BytesIO(), sound, _RATE, "PCM_16", format="WAV")
        excerpts.append(Excerpt(clip, picture, data_uri(file.getvalue(), "audio/wav")))
    return excerpts


def _line_spectrum(hertz: Profile, clip: Profile, healthy: HealthyProfile | None) -> Chart:
    low, high = healthy.mean + np.outer([-2, 2], healthy.spread) if healthy else (clip, clip)
    y = Axis.over(float(clip.min(initial=0)), float(max(clip.max(), high.max())), "dB over floor")
    chart = Chart("The clip's lines against healthy ones", Axis.of_bands(hertz), y, height=8)
    chart.area(range(len(hertz)), low, high, "healthy")
    chart.line(range(len(hertz)), clip, "faulty")
    return chart
