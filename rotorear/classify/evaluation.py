"""A classifier's figures, and folds for cross-validation."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.model_selection import StratifiedGroupKFold

from rotorear.classify.model import Probabilities, decide


@dataclass(frozen=True)
class Predictions:
    """Clips of known class, and their probabilities by each member and by "both"."""

    classes: tuple[str, ...]
    truth: NDArray[np.int64]  # indices into the classes
    members: dict[str, Probabilities]

    def figures(self, member: str, threshold: float | None = None) -> dict[str, float | None]:
        """In percent. With clips of one class only, what needs more is None."""
        truth, found = self.truth, self.members[member]
        decided, present = decide(found, threshold), np.unique(truth)
        others: dict[str, Callable[[], float]] = {
            "balanced accuracy": lambda: metrics.recall_score(
                truth, decided, labels=present, average="macro"
            )
        }
        if len(self.classes) == 2:
            others["AUC"] = lambda: metrics.roc_auc_score(truth, found[:, 1])
            others["average precision"] = lambda: metrics.average_precision_score(
                truth, found[:, 1]
            )
        else:
            others["macro F1"] = lambda: metrics.f1_score(truth, decided, average="macro")
        return {"accuracy": 100 * float(metrics.accuracy_score(truth, decided))} | {
            name: 100 * float(figure()) if len(present) > 1 else None
            for name, figure in others.items()
        }

    def confusion(self, threshold: float | None = None) -> NDArray[np.int64]:
        """Clips by their true class (rows) and their predicted one (columns)."""
        decided, labels = decide(self.members["both"], threshold), range(len(self.classes))
        return np.asarray(metrics.confusion_matrix(self.truth, decided, labels=labels))


def deal_groups(groups: Sequence[str], truth: NDArray[np.int64], folds: int) -> list[str]:
    """A fold for each clip, such that a group stays together and the classes are spread evenly."""
    fold_of = np.ones(len(groups), int)
    if (folds := min(folds, len(set(groups)), np.bincount(truth).max())) > 1:
        with warnings.catch_warnings(action="ignore"):  # of a class with fewer clips than folds
            splits = list(StratifiedGroupKFold(folds).split(truth, truth, groups))
        for fold, (_, held_out) in enumerate(splits, 1):
            fold_of[held_out] = fold
    return list(map(str, fold_of))
