"""The area under the ROC curve. scikit-learn has it too, but takes seconds to import."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_FPR = 0.1


def roc_auc(positive: ArrayLike, scores: ArrayLike) -> float | None:
    """The chance that a positive outscores a negative, ties counting half; None for one class."""
    if np.all(positive) or not np.any(positive):
        return None
    return float(weighted_aucs(positive, scores, np.ones((1, np.size(positive))))[0])


def roc_curve(positive: ArrayLike, scores: ArrayLike) -> list[NDArray[np.float64]]:
    """The false and the true positive rates at each distinct threshold, from (0, 0) on."""
    is_positive, values = np.asarray(positive, bool), np.asarray(scores, float)
    thresholds = np.unique(values)[::-1]
    classes = np.sort(values[~is_positive]), np.sort(values[is_positive])
    return [np.r_[0, len(x) - x.searchsorted(thresholds)] / len(x) for x in classes]


def partial_auc(positive: ArrayLike, scores: ArrayLike) -> float | None:
    """The area up to `MAX_FPR`, scaled by McClish's correction so that chance is still a half."""
    if np.all(positive) or not np.any(positive):
        return None
    false, true = roc_curve(positive, scores)
    within = int(false.searchsorted(MAX_FPR, "right"))
    edge = np.interp(MAX_FPR, false[within - 1 : within + 1], true[within - 1 : within + 1])
    false, true = np.r_[false[:within], MAX_FPR], np.r_[true[:within], edge]
    area, chance = np.diff(false) @ (true[1:] + true[:-1]) / 2, MAX_FPR**2 / 2
    return float(1 + (area - chance) / (MAX_FPR - chance)) / 2


def weighted_aucs(
    positive: ArrayLike, scores: ArrayLike, weights: ArrayLike
) -> NDArray[np.float64]:
    """One AUC for each row of (rows, items) weights, which say how often each item counts."""
    is_positive, values = np.asarray(positive, bool), np.asarray(scores, float)
    counts = np.asarray(weights, float)
    order = np.flatnonzero(~is_positive)[values[~is_positive].argsort()]
    below = np.pad(counts[:, order].cumsum(1), ((0, 0), (1, 0)))
    left = values[order].searchsorted(values[is_positive], "left")
    right = values[order].searchsorted(values[is_positive], "right")
    wins = (counts[:, is_positive] * (below[:, left] + below[:, right]) / 2).sum(1)
    return np.asarray(wins / (counts[:, is_positive].sum(1) * below[:, -1]))


def percent(figure: float | None) -> str:
    return "undefined" if figure is None else f"{figure:.2f}"
