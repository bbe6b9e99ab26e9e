"""The Python API. docs/api.md has examples; everything here is also `rotorear.NAME`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import Recording, expand
from rotorear.challenge.labels import Label, find_labels, read_labels
from rotorear.challenge.layouts import LabelledClip, layout_for
from rotorear.challenge.layouts.base import SPLITS
from rotorear.challenge.metric import Scored, drone_aucs
from rotorear.clips import Clip
from rotorear.clips.names import parse_name
from rotorear.config import (
    DEFAULT_FALSE_ALARM_RATE,
    ENROLMENT_DETECTOR,
    PLACE_KEYS,
    from_keywords,
    load_settings,
)
from rotorear.detectors.base import Detector, new_detector
from rotorear.detectors.saving import load_model, save_model
from rotorear.errors import RotorearError, listing
from rotorear.eval import score as score_clips
from rotorear.monitor import enrolment
from rotorear.monitor.monitor import Audio, Monitor, sources_of
from rotorear.runtime.device import choose_device
from rotorear.storage.tables import name_key

if TYPE_CHECKING:
    import pandas as pd

_FOR_COMMANDS = ("resume", "eval_every", "tensorboard", "energy", *PLACE_KEYS)


def enroll(
    healthy: Audio | Iterable[Audio],
    *,
    detector: str | type[Detector] = ENROLMENT_DETECTOR,
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
    blades: int = 2,
    rpm: float | None = None,
    **settings: object,
) -> Monitor:
    """Fit a detector to healthy recordings and set its threshold, as `rotorear enroll` does."""
    options = from_keywords(settings | {"detector": detector})
    return enrolment.enroll(sources_of(healthy), options, false_alarm_rate, blades=blades, rpm=rpm)


def fit(
    healthy: Audio | Iterable[Audio | Clip],
    *,
    detector: str | type[Detector] = "ensemble",
    **settings: object,
) -> Detector:
    """Fit a detector to healthy clips. Further keywords are keys of config.yaml."""
    options = from_keywords(settings | {"detector": detector})
    if ignored := [key for key in _FOR_COMMANDS if key in options.chosen and getattr(options, key)]:
        raise RotorearError(f"{ignored[0]} is for the commands, and `fit` would ignore it.")
    fitted = new_detector(options, choose_device(options))
    clips = _clips(healthy)
    if barred := [clip.name for clip in clips if not _is_for_training(clip)]:
        raise RotorearError(f"Eval, test and faulty clips are not for training:{listing(barred)}")
    fitted.fit(fitted.read_clips(clips, threads=options.n_workers, skip_bad=options.skip_bad))
    return fitted


def score(detector: Detector, clips: Audio | Iterable[Audio | Clip]) -> NDArray[np.float64]:
    """One score a clip, in the order given; a folder's files count in sorted order."""
    return score_clips(detector, detector.read_clips(_clips(clips)))


def load_split(split: str, **settings: object) -> list[LabelledClip]:
    """The clips of "train", "eval" or "test", with their labels, in any layout."""
    if split not in SPLITS:
        raise RotorearError(f"The split must be train, eval or test, not {split!r}.")
    layout = layout_for(load_settings(**settings))
    clips = layout.clips(split)
    truth = layout.truth(split, [clip.name for clip in clips], layout.place(split)).clips
    return [
        replace(known, source=c.source, split=split) for known, c in zip(truth, clips, strict=True)
    ]


def score_table(detector: Detector, clips: Audio | Iterable[Audio | Clip]) -> pd.DataFrame:
    """A row a clip: `name`, `drone`, `direction`, `faulty` (NA if unknown), `fault`, `score`."""
    import pandas as pd

    labelled = _with_test_labels(_clips(clips))
    columns = ["name", "drone", "direction", "faulty", "fault"]
    table = pd.DataFrame(map(vars, labelled), columns=columns)
    return table.astype({"faulty": "boolean"}).assign(score=score(detector, labelled))


def figures(table: pd.DataFrame) -> pd.DataFrame:
    """The `auc` and `pauc` of a `score_table` in percent, by drone and as their `mean`."""
    import pandas as pd

    if unlabelled := table["name"][table["faulty"].isna()].tolist():
        raise RotorearError(f"These clips have no label:{listing(unlabelled)}")
    columns = ["name", "drone", "direction", "score", "faulty"]
    clips = [Scored(*row) for row in table[columns].itertuples(index=False)]
    areas = {"auc": drone_aucs(clips), "pauc": drone_aucs(clips, partial=True)}
    return pd.DataFrame(
        {k: aucs.drones | {"mean": aucs.mean} for k, aucs in areas.items()}, dtype=float
    )


def embed(detector: Detector, clips: Audio | Iterable[Audio | Clip]) -> NDArray[np.float64]:
    """(clips, dimensions): what the detector makes of each clip, as the mean over its windows."""
    rows = detector.read_clips(_clips(clips))
    embedded = detector.map_windows(
        lambda batch, _: detector.embed_windows(batch), rows, "Embedding"
    )
    return rows.mean_by_clip(embedded.cpu().numpy())


def save(detector: Detector, path: str | os.PathLike[str]) -> None:
    """Write a model file. One that is already there is kept beside it."""
    save_model(detector, Path(path))


def load(path: str | os.PathLike[str], **settings: object) -> Detector:
    """Open the detector in any model file, or an official baseline.pth."""
    options = from_keywords(settings)
    return load_model(Path(path), options, choose_device(options))


def _clips(audio: Audio | Iterable[Audio | Clip]) -> list[LabelledClip]:
    """Files with the challenge's names get their drone, direction and label from them."""
    clips = []
    for item in [audio] if isinstance(audio, str | os.PathLike | Recording | Clip) else audio:
        if isinstance(item, Clip):
            named = isinstance(item.source, str | os.PathLike)
            source = Path(str(item.source)) if named else item.source
            clips.append(replace(LabelledClip(**vars(item)), source=source))
        elif isinstance(item, Recording):
            clips.append(LabelledClip(item.name, item))
        elif isinstance(item, str | os.PathLike):
            for path in expand([Path(item)]):
                known = parse_name(path.stem)
                clips.append(LabelledClip(path.stem, path, **vars(known) if known else {}))
        else:
            raise RotorearError("Give paths, or arrays with their rate: Recording(samples, rate).")
    return clips


def _is_for_training(clip: LabelledClip) -> bool:
    named = parse_name(clip.name)
    return (
        not clip.faulty and clip.split in ("", "train") and (not named or named.belongs_in("train"))
    )


def _with_test_labels(clips: list[LabelledClip]) -> list[LabelledClip]:
    """The challenge's test clips get theirs from the table beside their folder."""
    unlabelled = [clip for clip in clips if clip.split == "test" and clip.faulty is None]
    labels: dict[str, Label] = {}
    for folder in {Path(str(clip.source)).parent for clip in unlabelled}:
        labels |= read_labels(table) if (table := find_labels(folder)) else {}
    return [c.with_label(labels.get(name_key(c.name))) if c.faulty is None else c for c in clips]
