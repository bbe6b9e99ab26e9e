"""The challenge's figures: each drone's ROC-AUC, their mean, and S. All are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from rotorear.metrics import partial_auc, roc_auc

WEIGHTS = {"eval": 0.3, "test": 0.7}
UNSEEN_FAULTS = frozenset({"MF4", "PC4"})  # the organisers keep these out of eval


@dataclass(frozen=True, slots=True)
class Scored:
    """A scored clip and the truth about it. `fault` is its type, where that is known."""

    name: str
    drone: str
    direction: str
    score: float
    faulty: bool
    fault: str = ""
    domain: str = ""  # in DCASE, source or target

    @property
    def novelty(self) -> str:
        """Whether its type of fault is "seen" in eval, or "unseen". Empty if it has none."""
        known = self.faulty and self.fault
        return "" if not known else "unseen" if self.fault in UNSEEN_FAULTS else "seen"


@dataclass(frozen=True)
class Aucs:
    """None stands for an undefined figure, and `undefined` gives the reasons."""

    drones: dict[str, float | None]
    mean: float | None
    undefined: list[str]


def auc_of(clips: Sequence[Scored], *, partial: bool = False) -> float | None:
    area = partial_auc if partial else roc_auc
    auc = area([clip.faulty for clip in clips], [clip.score for clip in clips])
    return None if auc is None else 100 * auc


def drone_aucs(clips: Sequence[Scored], *, partial: bool = False) -> Aucs:
    drones, undefined = {}, []
    for drone in sorted({clip.drone for clip in clips}):
        members = [clip for clip in clips if clip.drone == drone]
        drones[drone] = auc_of(members, partial=partial)
        if drones[drone] is None:
            only = "faulty" if members[0].faulty else "normal"
            undefined.append(f"drone {drone} has only {only} clips")
    defined = [auc for auc in drones.values() if auc is not None]
    return Aucs(drones, None if undefined else fmean(defined), undefined)


def seen_and_unseen(clips: Sequence[Scored]) -> dict[str, Aucs]:
    """The AUCs of the normal clips against each group of faults that the labels name."""
    if not all(clip.fault for clip in clips if clip.faulty):
        return {}
    kinds = sorted({clip.novelty for clip in clips if clip.faulty})
    return {kind: drone_aucs([c for c in clips if c.novelty in ("", kind)]) for kind in kinds}


def final_score[Figure: (float, NDArray[np.float64])](eval_auc: Figure, test_auc: Figure) -> Figure:
    return WEIGHTS["eval"] * eval_auc + WEIGHTS["test"] * test_auc
