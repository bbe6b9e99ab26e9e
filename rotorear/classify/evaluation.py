"""A classifier's figures, its precision-recall plot, and folds for cross-validation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rotorear.metrics import roc_auc
from rotorear.storage.files import write_file

Truth = NDArray[np.bool_]
Probabilities = NDArray[np.float64]


def precision_recall(
    truth: Truth, probabilities: Probabilities
) -> tuple[Probabilities, Probabilities]:
    """At each distinct threshold, from the highest down."""
    order = np.argsort(-probabilities)
    last = np.flatnonzero(np.diff(probabilities[order], append=-np.inf))
    found = truth[order].cumsum()[last]
    return found / (last + 1), found / truth.sum()


def figures(
    truth: Truth, probabilities: Probabilities, threshold: float
) -> dict[str, float | None]:
    """In percent. With one class only, what needs both is None."""
    right = (probabilities >= threshold) == truth
    balanced = average = None
    if (auc := roc_auc(truth, probabilities)) is not None:
        precision, recall = precision_recall(truth, probabilities)
        balanced = float(right[truth].mean() + right[~truth].mean()) / 2
        average = float(precision @ np.diff(recall, prepend=0))
    shares = {
        "accuracy": float(right.mean()),
        "balanced accuracy": balanced,
        "AUC": auc,
        "average precision": average,
    }
    return {name: None if share is None else 100 * share for name, share in shares.items()}


def plot_precision_recall(
    path: Path, truth: Truth, members: Mapping[str, Probabilities], threshold: float
) -> None:
    from matplotlib.figure import Figure  # only for plots

    from rotorear.pages.style import COLOURS, encode, styled

    with styled():
        figure = Figure((5.5, 4), layout="constrained")
        axes = figure.subplots()
        for colour, (name, probabilities) in zip(COLOURS, members.items(), strict=False):
            precision, recall = precision_recall(truth, probabilities)
            axes.step(np.r_[0, recall], np.r_[precision[0], precision], color=colour, label=name)
            if (flagged := probabilities >= threshold).any():
                axes.plot(flagged[truth].mean(), truth[flagged].mean(), "o", color=colour)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.legend(loc="lower left", title=f"dots: threshold {threshold:g}")
        write_file(path, encode(figure, path.suffix[1:].lower()))


def deal_groups(groups: Sequence[str], truth: Truth, folds: int) -> list[str]:
    """A fold for each clip, such that a group stays together and the classes are spread evenly."""
    sizes, positives = Counter(groups), Counter(g for g, t in zip(groups, truth, strict=True) if t)
    loads, fold_of = np.zeros((2, folds), int), {}
    for group in sorted(sizes, key=lambda group: (-positives[group], -sizes[group], group)):
        fold_of[group] = fold = int(loads[int(positives[group] > 0)].argmin())
        loads[:, fold] += (sizes[group] - positives[group], positives[group])
    return [str(fold_of[group] + 1) for group in groups]
