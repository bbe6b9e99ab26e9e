"""A result folder: its score files, checked against their data, and the figures that they give."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from rotorear.challenge import record
from rotorear.challenge.labels import read_labels
from rotorear.challenge.layouts import LAYOUTS, Layout, layout_for
from rotorear.challenge.metric import (
    WEIGHTS,
    Aucs,
    Scored,
    drone_aucs,
    final_score,
    seen_and_unseen,
)
from rotorear.challenge.official import Origin
from rotorear.challenge.scorefiles import read_scores, score_file
from rotorear.clips import Clip
from rotorear.config import Settings
from rotorear.errors import RotorearError, listing
from rotorear.storage.files import read_json
from rotorear.storage.tables import name_key


@dataclass(frozen=True)
class Split:
    """One score file. `clips` is empty if there are no labels, and `unlabelled` then says why."""

    name: str
    scores: Mapping[str, float]
    clips: list[Scored]
    origin: Origin
    folder: Path  # where the clips are listed, though it may not exist
    unlabelled: str = ""
    audio: Mapping[str, Clip] = field(default_factory=dict)  # by `name_key`, if it is at hand
    challenge_figures: Mapping[str, Any] = field(default_factory=dict)  # such as DCASE's score
    skipped: int = 0  # unusable files, which have no score


@dataclass
class Result:
    folder: Path
    splits: dict[str, Split] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # why a split is not there
    notes: list[str] = field(default_factory=list)
    sources: dict[str, Any] = field(default_factory=dict)  # each file's record in metrics.json
    training_loss: list[float] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # the detector's, seed included
    training_data: str = ""  # a digest of the clips that it learnt from
    code: str = ""  # a digest of the code that trained it and scored with it
    layout: str = "icsv31"

    @property
    def origin(self) -> Origin:
        """The least official origin among the splits."""
        order: list[Origin] = ["simulated", "other", "unverified", "official"]
        return min((split.origin for split in self.splits.values()), key=order.index)

    def aucs(self) -> dict[str, Aucs]:
        figures = {
            name: drone_aucs(split.clips) for name, split in self.splits.items() if split.clips
        }
        if "test" in figures and self.layout == "icsv31":
            groups = seen_and_unseen(self.splits["test"].clips)
            figures |= {f"test_{group}": aucs for group, aucs in groups.items()}
        return figures

    def paucs(self) -> dict[str, Aucs]:
        labelled = (split for split in self.splits.values() if split.clips)
        return {split.name: drone_aucs(split.clips, partial=True) for split in labelled}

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
        if len({source["model_sha256"] for source in self.sources.values()}) > 1:
            reasons.append("the two score files are from different models")
        return (None, "; ".join(reasons)) if reasons else (final_score(*means), "")

    def figures(self) -> dict[str, Any]:
        score, reason = self.score()
        return {
            "data": self.origin,
            "S": score,
            "why_no_S": reason or None,
            "auc": {name: asdict(aucs) for name, aucs in self.aucs().items()},
            "pauc": {name: asdict(aucs) for name, aucs in self.paucs().items()},
            **(self.splits["test"].challenge_figures if "test" in self.splits else {}),
        }


def read_result(result_dir: Path, settings: Settings) -> Result:
    """Check anyone's two score files against the data, as far as that is at hand."""
    if not any(score_file(result_dir, name).exists() for name in WEIGHTS):
        raise RotorearError(
            f"{result_dir} has neither eval_score.csv nor test_score.csv. Run eval.py and test.py."
        )
    recorded = read_json(result_dir / record.METRICS_FILE)
    if not settings.chosen & {"layout", "manifest"} and recorded.get("layout") in LAYOUTS:
        settings = replace(settings, layout=recorded["layout"])
    result = Result(result_dir, layout=settings.layout)
    for name in WEIGHTS:
        if (path := score_file(result_dir, name)).exists():
            source = recorded.get("sources", {}).get(name, {})
            _add_split(result, name, layout_as_recorded(settings, name, source), source)
        else:
            result.absent[name] = f"there is no {path}"
    if len({source["model_sha256"] for source in result.sources.values()}) == 1:
        result.training_loss = recorded["training_loss"]
        result.settings = recorded.get("settings", {})
        result.training_data = recorded.get("training_data", {}).get("sha256", "")
        versions = recorded.get("versions", {})
        result.code = versions.get("detector_sha256", "") + versions.get("scoring_sha256", "")
        result.notes += notes_on_training(recorded)
    return result


def notes_on_training(recorded: Mapping[str, Any]) -> list[str]:
    if not recorded.get("chosen_by_eval"):
        return []
    return ["Training read the eval AUC and may have chosen this model by it, which flatters eval."]


def result_so_far(settings: Settings, layout: Layout, recorded: dict[str, Any], new: str) -> Result:
    """The split `new`, just scored, and the other one if it is of the same model and data."""
    folder = settings.result_dir
    result = Result(folder, layout=settings.layout, settings=recorded["settings"])
    for split in WEIGHTS:
        path, source = score_file(folder, split), recorded["sources"].get(split, {})
        if split == new:
            _add_split(result, split, layout, source)
        elif not path.exists():
            missing = f"this model has no {path} (run {split}.py)"
            result.absent[split] = (
                missing if layout.has(split) else f"the data has no {split} split"
            )
        else:
            try:
                if not record.matches_file(source, path, read_scores(path)):
                    raise RotorearError(f"{path} is not from this model (run {split}.py again)")
                _add_split(result, split, layout_as_recorded(settings, split, source), source)
            except RotorearError as error:
                result.absent[split] = str(error).removesuffix(".")
    result.notes += notes_on_training(recorded)
    return result


def layout_as_recorded(settings: Settings, split: str, source: record.Source) -> Layout:
    """A layout with the paths that the user gave, or else those in the record, if they exist."""
    key, places = LAYOUTS[settings.layout].place_key(split), dict[str, Any]()
    if not settings.chosen & {key, "data_dir"}:
        if "folder" in source and Path(source["folder"]).exists():
            places[key] = Path(source["folder"])
        if not settings.test_labels and Path(source.get("labels") or "").is_file():
            places["test_labels"] = Path(source["labels"])
    return layout_for(replace(settings, **places))


def _add_split(result: Result, name: str, layout: Layout, source: record.Source) -> None:
    """Join a score file with its clips' labels. One that is not of this data is refused."""
    path, place = score_file(result.folder, name), layout.place(name)
    scores = read_scores(path)
    source = source if record.matches_file(source, path, scores) else {}
    # The challenge's names give the drone and label, so its clips need not be at hand.
    listed = layout.clips(name) if result.layout != "icsv31" or layout.has(name) else []
    if listed:
        left_out = _check_clips(path, scores, [clip.name for clip in listed], place, source)
        if source and not record.matches_clips(source, listed, path):
            raise RotorearError(
                f"{path} is of other clips than those now in {place}. Run {name}.py again, or "
                "point to the clips that it was scored on."
            )
    truth = layout.truth(name, list(scores), path)
    if source.get("conditions_sha256") not in (None, record.conditions_digest(truth)):
        raise RotorearError(
            f"{path} was scored under other groups or conditions than {place} gives now. Run "
            f"{name}.py again."
        )
    if not listed and truth.table:
        names = [label.name for label in read_labels(truth.table).values()]
        left_out = _check_clips(path, scores, names, truth.table, source)
    elif not listed:
        left_out = source.get("skipped_clips", [])
        result.notes.append(f"{path} was not checked for missing clips: give --{name}-dir.")
    same_labels = source.get("labels_sha256") in (None, record.labels_digest(truth))
    if not truth.missing and not same_labels:
        if not listed:
            raise RotorearError(
                f"{truth.table} has other labels than {path} was scored with. If they are of the "
                "same clips, show that with --test-dir."
            )
        result.notes.append(f"The {name} labels have changed since the clips were scored.")
    clips = [] if truth.missing else truth.scored(scores)
    figures = layout.challenge_figures(clips) if clips and name == "test" else {}
    audio = {name_key(clip.name): clip for clip in listed}
    origin, skipped = layout.origin(name, truth.clips), source.get("skipped", 0)
    result.splits[name] = Split(
        name, scores, clips, origin, place, truth.missing, audio, figures, skipped
    )
    if source:
        result.sources[name] = source
    unlabelled = sorted({f"{c.drone} {c.direction}" for c in truth.clips if c.faulty is None})
    if unlabelled and result.layout == "dcase":
        result.notes.append(f"These have no labels, and so no figures:{listing(unlabelled)}")
    if skipped:
        result.notes.append(
            f"In the {name} result, {skipped} unusable files are left out.{listing(left_out, 5)}"
        )
    if leaked := source.get("trained_on"):
        result.notes.append(
            f"In the {name} result, {leaked} clips are copies of training clips, which flatters it."
        )


def _check_clips(
    path: Path, scores: Mapping[str, float], names: list[str], of: Path, source: record.Source
) -> list[str]:
    """Refuse extra clips, and more missing ones than the run skipped. Return the missing ones."""
    scored, expected = set(map(name_key, scores)), set(map(name_key, names))
    missing = [name for name in names if name_key(name) not in scored]
    problems = {
        "missing": missing if len(missing) > source.get("skipped", 0) else [],
        "extra": [name for name in scores if name_key(name) not in expected],
    }
    if details := [f"\n{len(x)} {kind}:{listing(x)}" for kind, x in problems.items() if x]:
        raise RotorearError(f"{path} does not have the clips of {of}.{''.join(details)}")
    return missing
