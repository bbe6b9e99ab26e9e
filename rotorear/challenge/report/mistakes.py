"""A run's worst misses and false alarms, to look at and to listen to."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import soundfile
import torch
from matplotlib.figure import Figure

from rotorear.audio import Samples
from rotorear.challenge.metric import Scored
from rotorear.challenge.report.runs import Run, layout_of
from rotorear.clips import Clip, read_clips
from rotorear.dataset import list_split
from rotorear.errors import RotorearError
from rotorear.lines import LineSpectra
from rotorear.lines.bands import Band, HealthyProfile, Profile, profiles
from rotorear.pages.html import data_uri
from rotorear.pages.style import FAULTY, HEALTHY, draw_spectrogram, inline, spectrogram
from rotorear.storage.tables import name_key

_RATE = 16000
_REFERENCE_CLIPS = 40


@dataclass
class Mistake:
    clip: Scored
    split: str
    outranked: float  # the share of its drone's other class that it is on the wrong side of
    picture: str = ""
    audio: str = ""
    bands: list[Band] = field(default_factory=list)
    references: int = 0
    problem: str = ""  # why there is no picture


def worst_mistakes(run: Run, count: int) -> dict[str, list[Mistake]]:
    """The faulty clips that most healthy ones outscore, and the reverse, within each drone."""
    found: dict[bool, list[Mistake]] = {True: [], False: []}
    for split, drones in layout_of([run]).items():
        for clips in (run.clips(split, drone) for drone in drones):
            for faulty, sign in ((True, 1), (False, -1)):
                others = np.sort([sign * c.score for c in clips if c.faulty != faulty])
                own = sorted((c for c in clips if c.faulty == faulty), key=lambda c: sign * c.score)
                for clip in own[:count]:
                    if wrong := len(others) - int(others.searchsorted(sign * clip.score, "right")):
                        found[faulty].append(Mistake(clip, split, wrong / len(others)))
    worst = {
        faulty: sorted(own, key=lambda m: -m.outranked)[:count] for faulty, own in found.items()
    }
    _illustrate(run, worst[True] + worst[False])
    return {"Worst misses": worst[True], "Worst false alarms": worst[False]}


def _illustrate(run: Run, mistakes: Sequence[Mistake]) -> None:
    lines = LineSpectra(_RATE)
    files: dict[str, Clip] = {}
    for split in {mistake.split for mistake in mistakes}:
        if (folder := run.result.splits[split].folder).is_dir():
            files |= {name_key(clip.name): clip for clip in list_split(folder, split)}
    for mistake in mistakes:
        clip = mistake.clip
        if name_key(clip.name) not in files:
            mistake.problem = f"Its audio is not at hand: give --{mistake.split}-dir."
            continue
        healthy = [
            files[name_key(other.name)]
            for other in run.clips(mistake.split, clip.drone)
            if other.direction == clip.direction and not other.faulty and other is not clip
        ]
        try:
            audio = _first_windows([files[name_key(clip.name)], *healthy[:_REFERENCE_CLIPS]])
        except RotorearError as error:
            mistake.problem = str(error)
            continue
        own, *others = profiles(lines, lines(torch.from_numpy(audio)))
        reference = HealthyProfile.of(lines, np.stack(others)) if len(others) > 1 else None
        if reference:
            mistake.bands, mistake.references = reference.deviations(own), len(others)
        mistake.picture = inline(_picture(audio[0], lines.hertz.numpy(), own, reference), "webp")
        mistake.audio = _playable(audio[0])


def _first_windows(clips: list[Clip]) -> Samples:
    decoded = read_clips(clips, _RATE)
    firsts = decoded.starts
    return np.stack([window[0] for n, window in enumerate(decoded.batches(1)) if n in firsts])


def _picture(
    audio: Samples, hertz: Profile, own: Profile, healthy: HealthyProfile | None
) -> Figure:
    figure = Figure((5.2, 2.5))
    margins = {"left": 0.115, "right": 0.985, "top": 0.98, "bottom": 0.17, "wspace": 0.05}
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2], gridspec_kw=margins)
    draw_spectrogram(left, spectrogram(audio, _RATE, hertz, 256), hertz, len(audio) / _RATE)
    left.set(xlabel="seconds", xticks=[0, 0.5, 1, 1.5])
    bands = np.arange(len(hertz))
    if healthy:
        low, high = healthy.mean - 2 * healthy.spread, healthy.mean + 2 * healthy.spread
        right.fill_betweenx(bands, low, high, color=HEALTHY, alpha=0.35, linewidth=0)
    right.plot(own, bands, color=FAULTY, linewidth=0.9)
    right.set(xlabel="dB above the floor", ylim=(0, len(hertz) - 1))
    right.tick_params(left=False)
    return figure


def _playable(audio: Samples) -> str:
    buffer = io.BytesIO()
    loud = 0.7 * audio / max(float(np.abs(audio).max()), 1e-9)
    soundfile.write(buffer, loud, _RATE, "PCM_16", format="WAV")
    return data_uri(buffer.getvalue(), "audio/wav")
