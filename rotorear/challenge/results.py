"""A result folder: its score files, where they came from, and the figures that they give."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rotorear.challenge.metric import (
    WEIGHTS,
    Aucs,
    Scored,
    drone_aucs,
    final_score,
    seen_and_unseen,
)
from rotorear.challenge.official import Origin, origin_of
from rotorear.challenge.scorefiles import (
    Label,
    check_same_clips,
    find_labels,
    read_labels,
    read_scores,
    score_file,
)
from rotorear.config import Settings
from rotorear.dataset import list_split, parse_names
from rotorear.errors import RotorearError, listing
from rotorear.storage.files import file_digest, read_json
from rotorear.storage.tables import name_key

METRICS_FILE = "metrics.json"


@dataclass(frozen=True)
class Split:
    """One score file. `clips` is empty if there are no labels, and `unlabelled` then says why."""

    name: str
    scores: Mapping[str, float]
    clips: list[Scored]
    origin: Origin
    folder: Path  # of the clips, though it may not exist
    unlabelled: str = ""


@dataclass
class Result:
    folder: Path
    splits: dict[str, Split] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # why a split is not there
    notes: list[str] = field(default_factory=list)
    sources: dict[str, Any] = field(default_factory=dict)  # the records that match their files
    training_loss: list[float] = field(default_factory=list)

    @property
    def origin(self) -> Origin:
        """The least official origin among the splits."""
        order: list[Origin] = ["simulated", "other", "unverified", "official"]
        return min((split.origin for split in self.splits.values()), key=order.index)

    def aucs(self) -> dict[str, Aucs]:
        figures = {
            name: drone_aucs(split.clips) for name, split in self.splits.items() if split.clips
        }
        if "test" in figures:
            groups = seen_and_unseen(self.splits["test"].clips)
            figures |= {f"test_{group}": aucs for group, aucs in groups.items()}
        return figures

    def score(self) -> tuple[float | None, str]:
        """S, or None and the reason."""
        aucs, reasons, means = self.aucs(), [], []
        for name in WEIGHTS:
            if name not in self.splits:
                reasons.append(self.absent[name])
            elif name not in aucs:
                reasons.append(self.splits[name].unlabelled)
            elif (mean := aucs[name].mean) is None:
                reasons.append(f"in {name}, {' and '.join(aucs[name].undefined)}")
            else:
                means.append(mean)
        return (None, "; ".join(reasons)) if reasons else (final_score(*means), "")

    def figures(self) -> dict[str, Any]:
        score, reason = self.score()
        aucs = {name: asdict(aucs) for name, aucs in self.aucs().items()}
        return {"data": self.origin, "S": score, "why_no_S": reason or None, "auc": aucs}


@dataclass(frozen=True)
class TestLabels:
    path: Path | None
    labels: dict[str, Label]
    missing: str = ""  # why there are none


def labels_for(names: list[str], test_dir: Path, chosen: Path | None) -> TestLabels:
    """The labels of these test clips: from the chosen file, or from one beside the test folder."""
    path = chosen or find_labels(test_dir)
    if path is None:
        return TestLabels(None, {}, f"no test labels lie beside {test_dir} (give --test-labels)")
    labels = read_labels(path)
    if unknown := [name for name in names if name_key(name) not in labels]:
        problem = f"{path} has no label for {len(unknown)} of the test clips"
        if chosen:
            raise RotorearError(f"{problem}:{listing(unknown)}")
        return TestLabels(path, labels, f"{problem}, such as {unknown[0]}")
    return TestLabels(path, labels)


def make_split(
    name: str,
    scores: Mapping[str, float],
    folder: Path,
    source: Path,
    test: TestLabels | None,
) -> Split:
    """Join scores with the truth, which is in the clips' names or else in the test labels."""
    fields = parse_names(list(scores), name, source)
    origin = origin_of(name, ((f.drone, f.direction) for f in fields), folder)
    in_names = all(f.faulty is not None for f in fields)
    if test and test.missing and not in_names:
        return Split(name, scores, [], origin, folder, test.missing)
    clips = []
    for (clip, score), f in zip(scores.items(), fields, strict=True):
        in_labels = test and not test.missing and test.labels[name_key(clip)]
        label = in_labels or Label(clip, bool(f.faulty), "")
        clips.append(Scored(clip, f.drone, f.direction, score, label.faulty, label.fault))
    return Split(name, scores, clips, origin, folder)


def read_sources(result_dir: Path) -> dict[str, Any]:
    """What eval and test recorded of the model and the clips behind each score file."""
    return dict(read_json(result_dir / METRICS_FILE).get("sources", {}))


def result_of_model(result_dir: Path, sources: dict[str, Any], model_sha256: str) -> Result:
    """The score files that, by the record, one model wrote. Any other is left out of S."""
    result = Result(result_dir)
    for name in WEIGHTS:
        path, source = score_file(result_dir, name), sources.get(name, {})
        if not path.exists():
            result.absent[name] = f"{path} is not there yet (run {name}.py)"
        elif source.get("model_sha256") != model_sha256 or source["csv_sha256"] != file_digest(
            path
        ):
            result.absent[name] = f"{path} is not from this model (run {name}.py again)"
        else:
            scores, folder = read_scores(path), Path(source["folder"])
            test = (
                labels_for(list(scores), folder, _recorded_labels(source))
                if name == "test"
                else None
            )
            result.splits[name] = make_split(name, scores, folder, path, test)
            result.notes += _caveats(name, source)
    return result


def _recorded_labels(source: dict[str, Any]) -> Path | None:
    path = Path(source.get("labels") or "")
    return path if path.is_file() else None


def _caveats(split: str, source: dict[str, Any]) -> list[str]:
    counts = {
        "unusable files are left out": source.get("skipped"),
        "clips are copies of training clips, which flatters it": source.get("trained_on"),
    }
    return [f"In the {split} result, {count} {what}." for what, count in counts.items() if count]


def read_result(result_dir: Path, settings: Settings) -> Result:
    """Check anyone's two score files against the data, as far as that is at hand."""
    if not any(score_file(result_dir, name).exists() for name in WEIGHTS):
        raise RotorearError(
            f"{result_dir} has neither eval_score.csv nor test_score.csv. Run eval.py and test.py."
        )
    result, sources = Result(result_dir), read_sources(result_dir)
    for name in WEIGHTS:
        path = score_file(result_dir, name)
        if not path.exists():
            result.absent[name] = f"there is no {path}"
            continue
        scores = read_scores(path)
        source = sources.get(name, {})
        folder = settings.folder(name)
        chosen = f"{name}_dir" in settings.chosen
        if not chosen and "folder" in source and Path(source["folder"]).is_dir():
            folder = Path(source["folder"])
        if source.get("csv_sha256") == file_digest(path):
            result.sources[name] = source
            result.notes += _caveats(name, source)
        checked = chosen or folder.is_dir()
        if checked:
            check_same_clips(path, scores, [clip.name for clip in list_split(folder, name)], folder)
        test = None
        if name == "test":
            given = settings.test_labels or (None if chosen else _recorded_labels(source))
            test = labels_for(list(scores), folder, given)
            if test.path and not checked:
                check_same_clips(path, scores, [x.name for x in test.labels.values()], test.path)
                checked = True
        if not checked:
            result.notes.append(f"{path} was not checked for missing clips: give --{name}-dir.")
        result.splits[name] = make_split(name, scores, folder, path, test)
    if len({source["model_sha256"] for source in result.sources.values()}) > 1:
        result.notes.append(f"{METRICS_FILE} says that the two files are from different models.")
    elif result.sources:
        result.training_loss = read_json(result_dir / METRICS_FILE)["training_loss"]
    return result
