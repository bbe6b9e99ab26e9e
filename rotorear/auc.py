"""The area under the ROC curve. scikit-learn has it too, but takes seconds to import."""

import numpy as np
from numpy.typing import ArrayLike


def roc_auc(positive: ArrayLike, scores: ArrayLike) -> float | None:
    """The chance that a positive outscores a negative, ties counting half; None for one class."""
    is_positive, values = np.asarray(positive, bool), np.asarray(scores, float)
    positives, negatives = values[is_positive], np.sort(values[~is_positive])
    if not len(positives) or not len(negatives):
        return None
    wins = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(wins.sum() / (2 * len(positives) * len(negatives)))
