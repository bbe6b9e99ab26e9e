"""metrics.json records the model and clips behind each score file, so results never mix."""

import itertools
import logging
import os
import shutil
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
from rotorear.storage.files import digest, file_digest, read_json, staging_folder
from rotorear.storage.tables import name_key

log = logging.getLogger(__name__)

METRICS_FILE = "metrics.json"
EARLIER = "earlier"
_INPUTS = {"clips_sha256", "conditions_sha256", "code_sha256"}
_NO_ROWS = FrontEnd("nothing", lambda audio: audio[:, :0].copy())

Source = dict[str, Any]  # what is recorded of one score file


def ranking_digest(scores: Mapping[str, float]) -> str:
    """A digest of the clips' order by score, which survives a spreadsheet's rounding or sorting."""
    return digest([name for _, name in sorted((x, name_key(n)) for n, x in scores.items())])


def labels_digest(truth: Truth) -> str | None:
    """A digest of which clips are faulty, or None if they have no labels."""
    faulty = sorted(name_key(clip.name) for clip in truth.clips if clip.faulty)
    return None if truth.missing else digest(faulty)


def conditions_digest(truth: Truth) -> str:
    """A digest of the drone and direction that each clip was scored under."""
    return digest(sorted((name_key(clip.name), *clip.condition) for clip in truth.clips))


def truth_digest(truth: Truth) -> str:
    """A digest of the clips' conditions and labels: all but the sound that a figure depends on."""
    facts = [(clip.faulty, clip.fault, clip.domain) for clip in truth.clips]
    return digest((conditions_digest(truth), facts))


def files_digest(clips: Iterable[LabelledClip]) -> str:
    """A digest of the files' sizes and times. While it holds, they need not be decoded again."""
    stats = ((clip.name, _stat(clip)) for clip in clips)
    return digest([(name, s and (s.st_size, s.st_mtime_ns, s.st_ctime_ns)) for name, s in stats])


def matches_file(source: Source, path: Path, scores: Mapping[str, float]) -> bool:
    """Whether a record is of this score file, which a spreadsheet may have saved again."""
    if source.get("csv_sha256") == file_digest(path):
        return True
    return source.get("ranking_sha256") == ranking_digest(scores)


def matches_clips(source: Source, clips: Sequence[LabelledClip], path: Path) -> bool:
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
    """Before new score files are written, move those of another model or other clips to earlier/.

    Return the records of those that stay. No interruption leaves two models' files together.
    """
    sources = read_json(folder / METRICS_FILE).get("sources", {})
    model, code = (next(iter(new.values()))[key] for key in ("model_sha256", "code_sha256"))
    kept_records, stale = {}, []
    for split in (split for split in WEIGHTS if score_file(folder, split).exists()):
        old, content = sources.get(split, {}), file_digest(score_file(folder, split))
        same_model = old.get("model_sha256") == model
        if split in new:
            same = same_model and all(old[k] == new[split][k] for k in _INPUTS & old.keys())
            if not same or content != old["csv_sha256"]:
                stale.append(split)
        elif same_model and old.get("code_sha256", code) == code:
            kept_records[split] = old
        elif old:
            stale.append(split)
    if stale or (not sources and (folder / METRICS_FILE).exists()):
        recorded = [name for source in sources.values() for name in source.get("own_files", ())]
        names = {*(Path(name).name for name in recorded), *layout_files}
        _copy_aside(folder, [METRICS_FILE, *names, *(score_file(folder, s).name for s in WEIGHTS)])
        for split in stale:
            score_file(folder, split).unlink(missing_ok=True)
        for name in names if "test" in stale else ():
            (folder / name).unlink(missing_ok=True)
    return kept_records


def _copy_aside(folder: Path, names: Iterable[str]) -> None:
    kept = next(p for n in itertools.count(1) if not (p := folder / EARLIER / str(n)).exists())
    with staging_folder(kept.parent) as staging:
        (whole := staging / "result").mkdir()
        for name in (name for name in names if (folder / name).exists()):
            shutil.copy2(folder / name, whole)
        whole.rename(kept)
    log.info("The earlier result is kept in %s.", kept)


def _stat(clip: LabelledClip) -> os.stat_result | None:
    try:
        return os.stat(str(clip.source))
    except OSError:
        return None
