"""A classifier's figures, its precision-recall plot, and folds for cross-validation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rotorear.storage.files import write_file

Truth = NDArray[np.bool_]
Probabilities = NDArray[np.float64]


def figures(
    truth: Truth, probabilities: Probabilities, threshold: float
) -> dict[str, float | None]:
    """In percent. With one class only, what needs both is None."""
    from sklearn import metrics  # slow to import, and `predict` has no use for it

    flagged, both = probabilities >= threshold, truth.any() and not truth.all()
    shares = {
        "accuracy": metrics.accuracy_score(truth, flagged),
        "balanced accuracy": metrics.balanced_accuracy_score(truth, flagged) if both else None,
        "AUC": metrics.roc_auc_score(truth, probabilities) if both else None,
        "average precision": metrics.average_precision_score(truth, probabilities)
        if both
        else None,
    }
    return {name: None if share is None else 100 * float(share) for name, share in shares.items()}


def plot_precision_recall(
    path: Path, truth: Truth, members: Mapping[str, Probabilities], threshold: float
) -> None:
    from matplotlib.figure import Figure  # only for plots
    from sklearn.metrics import precision_recall_curve

    from rotorear.pages.style import COLOURS, encode, styled

    with styled():
        figure = Figure((5.5, 4), layout="constrained")
        axes = figure.subplots()
        for colour, (name, probabilities) in zip(COLOURS, members.items(), strict=False):
            precision, recall, _ = precision_recall_curve(truth, probabilities)
            axes.step(recall, precision, where="post", color=colour, label=name)
            if (flagged := probabilities >= threshold).any():
                axes.plot(flagged[truth].mean(), truth[flagged].mean(), "o", color=colour)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.legend(loc="lower left", title=f"dots: threshold {threshold:g}")
        write_file(path, encode(figure, path.suffix[1:].lower()))


def deal_groups(groups: Sequence[str], truth: Truth, folds: int) -> list[str]:
    """A fold for each clip, such that a group stays together and the classes are spread evenly."""
    from sklearn.model_selection import StratifiedGroupKFold

    fold_of = np.ones(len(groups), int)
    if (folds := min(folds, len(set(groups)), np.bincount(truth).max())) > 1:
        splits = StratifiedGroupKFold(folds).split(truth, truth, groups)
        for fold, (_, held_out) in enumerate(splits, 1):
            fold_of[held_out] = fold
    return list(map(str, fold_of))
