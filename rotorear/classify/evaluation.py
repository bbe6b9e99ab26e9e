"""A classifier's figures on clips of known class, as numbers and as a plot."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn import metrics

from rotorear.classify import THRESHOLD
from rotorear.classify.model import Probabilities, decide
from rotorear.pages.style import COLOURS, encode, styled
from rotorear.storage.files import write_file

_CELL_INCHES, _MOST_INCHES = 0.42, 24


@dataclass(frozen=True)
class Predictions:
    classes: tuple[str, ...]
    truth: NDArray[np.int64]  # indices into the classes
    members: dict[str, Probabilities]  # by each member, and by "both"
    left_out: list[str] = field(default_factory=list)  # clips that are not counted, and why

    def figures(self, member: str, threshold: float | None = None) -> dict[str, float]:
        """In percent. Clips of one class only give nothing but the accuracy."""
        truth, probabilities = self.truth, self.members[member]
        decided, present = decide(probabilities, threshold), np.unique(truth)
        shares = {"accuracy": np.mean(truth == decided)}
        if len(present) > 1:
            shares["balanced accuracy"] = np.mean(
                [np.mean(decided[truth == n] == n) for n in present]
            )
            if len(self.classes) == 2:
                shares["AUC"] = metrics.roc_auc_score(truth, positive := probabilities[:, 1])
                shares["average precision"] = metrics.average_precision_score(truth, positive)
            else:
                shares["macro F1"] = metrics.f1_score(truth, decided, average="macro")
        return {name: 100 * float(share) for name, share in shares.items()}

    def confusion(self, threshold: float | None = None) -> NDArray[np.int64]:
        """Clips by their true class (rows) and their predicted one (columns)."""
        decided, labels = decide(self.members["both"], threshold), range(len(self.classes))
        return np.asarray(metrics.confusion_matrix(self.truth, decided, labels=labels))

    def plot(self, path: Path, threshold: float | None) -> None:
        """Precision against recall for two classes, and the confusion matrix for more."""
        with styled():
            if len(self.classes) == 2:
                figure = self._precision_recall(THRESHOLD if threshold is None else threshold)
            else:
                figure = self._confusion_matrix()
            write_file(path, encode(figure, path.suffix[1:].lower()))

    def _precision_recall(self, threshold: float) -> Figure:
        figure, truth = Figure((5.5, 4), layout="constrained"), self.truth == 1
        axes = figure.subplots()
        for colour, name in zip(COLOURS, ("xgboost", "cnn", "both"), strict=False):
            positive = self.members[name][:, 1]
            precision, recall, _ = metrics.precision_recall_curve(truth, positive)
            axes.step(recall, precision, where="post", color=colour, label=name)
            if (flagged := positive >= threshold).any():
                axes.plot(flagged[truth].mean(), truth[flagged].mean(), "o", color=colour)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.legend(loc="lower left", title=f"dots: threshold {threshold:g}")
        return figure

    def _confusion_matrix(self) -> Figure:
        counts = self.confusion()
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        names = [x if len(x) <= 32 else f"{x[:15]}…{x[-16:]}" for x in self.classes]
        cell = min(_CELL_INCHES, _MOST_INCHES / len(names))
        side, size = (
            max(3, cell * len(names)) + 0.08 * max(map(len, names)),
            9 * cell / _CELL_INCHES,
        )
        figure = Figure((side + 1.6, side + 0.8), layout="compressed")
        axes, ticks = figure.subplots(), range(len(names))
        image = axes.imshow(100 * shares, "Blues", vmin=0, vmax=100)
        for y, x in np.argwhere(counts):
            colour = "white" if shares[y, x] > 0.6 else "black"
            axes.text(x, y, str(counts[y, x]), ha="center", va="center", color=colour, size=size)
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", size=size)
        axes.set_yticks(ticks, names, size=size)
        title = f"{counts.trace()} of {counts.sum()} clips are right"
        axes.set(xlabel="predicted class", ylabel="true class", title=title)
        figure.colorbar(image, label="% of the true class", shrink=0.7)
        return figure
