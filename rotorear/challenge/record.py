"""metrics.json: which model and which clips each score file is of. No result is lost or mixed."""

import hashlib
import itertools
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rotorear.challenge.layouts import LabelledClip
from rotorear.challenge.layouts.base import Truth
from rotorear.challenge.metric import WEIGHTS
from rotorear.challenge.scorefiles import score_file
from rotorear.clips import FrontEnd, read_clips
from rotorear.config import WINDOW_SECONDS
from rotorear.errors import RotorearError
from rotorear.storage.files import file_digest, prepare_folder, read_json
from rotorear.storage.tables import name_key

log = logging.getLogger(__name__)

METRICS_FILE = "metrics.json"
EARLIER = "earlier"
_NO_ROWS = FrontEnd("nothing", lambda audio: audio[:, :0].copy())

Source = dict[str, Any]  # what is recorded of one score file


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def ranking_digest(scores: Mapping[str, float]) -> str:
    """It stays the same when a spreadsheet rounds the scores, or sorts them."""
    return digest([name for _, name in sorted((x, name_key(n)) for n, x in scores.items())])


def labels_digest(truth: Truth) -> str | None:
    """None if the clips have no labels."""
    faulty = sorted(name_key(clip.name) for clip in truth.clips if clip.faulty)
    return None if truth.missing else digest(faulty)


def conditions_digest(truth: Truth) -> str:
    """Of the drone and direction that each clip was scored under."""
    return digest(sorted((name_key(clip.name), *clip.condition) for clip in truth.clips))


def truth_digest(truth: Truth) -> str:
    """Of everything about the clips, but for their sound, that a figure depends on."""
    facts = [(clip.faulty, clip.fault, clip.domain) for clip in truth.clips]
    return digest((conditions_digest(truth), facts))


def files_digest(clips: Iterable[LabelledClip]) -> str:
    """Of the files' sizes and times: while those are the same, the sound need not be checked."""
    stats = ((clip.name, _stat(clip)) for clip in clips)
    return digest([(name, s and (s.st_size, s.st_mtime_ns, s.st_ctime_ns)) for name, s in stats])


def is_of_file(source: Source, path: Path, scores: Mapping[str, float]) -> bool:
    """Whether a record is of this score file, which a spreadsheet may have saved again."""
    if source.get("csv_sha256") == file_digest(path):
        return True
    return source.get("ranking_sha256") == ranking_digest(scores)


def is_of_clips(source: Source, clips: Sequence[LabelledClip], path: Path) -> bool:
    """Whether the score file at `path` is of the sound that these files hold now."""
    if source.get("files_sha256") == files_digest(clips):
        return True
    # The first release did not record the rate that it read them at, so their age must tell.
    written = path.stat().st_mtime_ns
    if "sr" not in source and all(s.st_mtime_ns <= written for s in map(_stat, clips) if s):
        return True
    rate, seconds = source.get("sr", 16000), source.get("window_seconds", WINDOW_SECONDS)
    skipped = set(source.get("skipped_clips", ()))
    scored = [clip for clip in clips if clip.name not in skipped]
    try:
        decoded = read_clips(scored, rate, seconds=seconds, skip_bad=True, front_end=_NO_ROWS)
    except RotorearError:
        return False
    return bool(decoded.digest == source["clips_sha256"])


def set_aside_others(
    folder: Path, new: Mapping[str, Source], layout_files: Iterable[str]
) -> dict[str, Source]:
    """Before score files are written, set aside those of any other model or clips. Return the
    records of those that stay. Whenever this is interrupted, no two models' files lie together."""
    sources = read_json(folder / METRICS_FILE).get("sources", {})
    model, code = (next(iter(new.values()))[key] for key in ("model_sha256", "code_sha256"))
    staying, leaving = {}, []
    for split in (split for split in WEIGHTS if score_file(folder, split).exists()):
        old, content = sources.get(split, {}), file_digest(score_file(folder, split))
        same_model = old.get("model_sha256") == model
        if split in new:
            same = same_model and all(old.get(k, v) == v for k, v in _inputs(new[split]).items())
            if not same or content != old["csv_sha256"]:
                leaving.append(split)
        elif same_model and old.get("code_sha256", code) == code:
            staying[split] = old
        elif old:
            leaving.append(split)
    if leaving or (not sources and (folder / METRICS_FILE).exists()):
        recorded = [name for source in sources.values() for name in source.get("own_files", ())]
        names = {*(Path(name).name for name in recorded), *layout_files}
        _copy_aside(folder, [METRICS_FILE, *names, *(score_file(folder, s).name for s in WEIGHTS)])
        for path in [
            *(score_file(folder, split) for split in leaving),
            *(folder / name for name in names if "test" in leaving),
        ]:
            path.unlink(missing_ok=True)
    return staying


def _inputs(source: Source) -> Source:
    return {key: source[key] for key in ("clips_sha256", "conditions_sha256", "code_sha256")}


def _copy_aside(folder: Path, names: Iterable[str]) -> None:
    prepare_folder(folder / EARLIER)
    kept = next(p for n in itertools.count(1) if not (p := folder / EARLIER / str(n)).exists())
    with tempfile.TemporaryDirectory(prefix=".", dir=kept.parent) as staging:
        (whole := Path(staging, "result")).mkdir()
        for name in (name for name in names if (folder / name).exists()):
            shutil.copy2(folder / name, whole)
        whole.rename(kept)
    log.info("The earlier result is kept in %s.", kept)


def _stat(clip: LabelledClip) -> os.stat_result | None:
    try:
        return os.stat(str(clip.source))
    except OSError:
        return None
