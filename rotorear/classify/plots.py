"""Precision against recall for two classes, and the confusion matrix for more."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from rotorear.classify.evaluation import Predictions
from rotorear.classify.model import THRESHOLD
from rotorear.pages.style import COLOURS, encode, styled
from rotorear.storage.files import write_file

_CELL_INCHES, _MOST_INCHES = 0.42, 24
_LONGEST_NAME = 32


def plot(path: Path, predictions: Predictions, threshold: float | None) -> None:
    with styled():
        if len(predictions.classes) == 2:
            figure = _precision_recall(predictions, THRESHOLD if threshold is None else threshold)
        else:
            figure = _confusion(predictions)
        write_file(path, encode(figure, path.suffix[1:].lower()))


def _precision_recall(predictions: Predictions, threshold: float) -> Figure:
    figure, truth = Figure((5.5, 4), layout="constrained"), predictions.truth == 1
    axes = figure.subplots()
    for colour, name in zip(COLOURS, ("xgboost", "cnn", "both"), strict=False):
        found = predictions.members[name]
        precision, recall, _ = precision_recall_curve(truth, found[:, 1])
        axes.step(recall, precision, where="post", color=colour, label=name)
        if (flagged := found[:, 1] >= threshold).any():
            axes.plot(flagged[truth].mean(), truth[flagged].mean(), "o", color=colour)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.legend(loc="lower left", title=f"dots: threshold {threshold:g}")
    return figure


def _confusion(predictions: Predictions) -> Figure:
    counts = predictions.confusion()
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    names = [
        name if len(name) <= _LONGEST_NAME else f"{name[:15]}…{name[-16:]}"
        for name in predictions.classes
    ]
    cell = min(_CELL_INCHES, _MOST_INCHES / len(names))
    side, points = max(3, cell * len(names)) + 0.08 * max(map(len, names)), 9 * cell / _CELL_INCHES
    figure = Figure((side + 1.6, side + 0.8), layout="compressed")
    axes = figure.subplots()
    image = axes.imshow(100 * shares, "Blues", vmin=0, vmax=100)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        text = str(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, size=points)
    ticks = range(len(names))
    axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", size=points)
    axes.set_yticks(ticks, names, size=points)
    title = f"{counts.trace()} of {counts.sum()} clips are right"
    axes.set(xlabel="predicted class", ylabel="true class", title=title)
    figure.colorbar(image, label="% of the true class", shrink=0.7)
    return figure
