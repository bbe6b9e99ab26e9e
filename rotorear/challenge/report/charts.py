"""The page's charts of scores and training."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rotorear.challenge.metric import Scored
from rotorear.challenge.report.runs import ReportedRun
from rotorear.metrics import roc_curve
from rotorear.pages.charts import Axis, Chart

_RATES = {0: "0", 0.5: "0.5", 1.0: "1"}


def roc(clips: Sequence[Scored]) -> list[NDArray[np.float64]]:
    return roc_curve([clip.faulty for clip in clips], [clip.score for clip in clips])


def histograms(clips: Sequence[Scored]) -> list[NDArray[np.float64]]:
    """The bins' edges, then the healthy and the faulty clips in each."""
    scores, faulty = np.array([c.score for c in clips]), np.array([c.faulty for c in clips])
    scores = scores.clip(*np.percentile(scores, [0.5, 99]))  # outliers join the outer bins
    edges = np.histogram_bin_edges(scores, 28)
    return [edges, *(np.histogram(scores[rows], edges)[0] * 1.0 for rows in (~faulty, faulty))]


def roc_curves(colours: Mapping[ReportedRun, str], split: str, drone: str, title: str) -> Chart:
    axes = Axis(0, 1, "false-positive rate", _RATES), Axis(0, 1, "true-positive rate", _RATES)
    chart = Chart(f"ROC curves of {title}", *axes, title, height=10)
    chart.line([0, 1], [0, 1], "muted", dashed=True)
    for run, colour in reversed(list(colours.items())):  # the best on top
        if f"{split} {drone}" in run.draws:
            x, y = roc(run.clips(split, drone))
            chart.line(x, y, colour)
    return chart


def distributions(run: ReportedRun, split: str, drone: str, title: str) -> Chart:
    edges, healthy, faulty = histograms(run.clips(split, drone))
    x = Axis.over(edges[0], edges[-1], "score", "{:.4g}".format)
    y = Axis(0, 1.05 * max(healthy.max(), faulty.max()))
    chart = Chart(f"The healthy and faulty clips' scores in {title}", x, y, title, height=4.5)
    chart.steps(edges, healthy, "healthy", filled=True)
    chart.steps(edges, faulty, "faulty", filled=True)
    return chart


def training_curves(run: ReportedRun, colour: str) -> Chart | None:
    if not (seeds := [r.training_loss for r in run.results if len(r.training_loss) > 1]):
        return None
    losses = np.concatenate(seeds)
    x = Axis.over(1, max(map(len, seeds)), "epoch", integer=True)
    y = Axis.over(min(0, losses.min()), 1.05 * losses.max(), "mean loss", "{:.4g}".format)
    chart = Chart("The training loss by epoch", x, y, height=7)
    for curve in seeds:
        chart.line(range(1, len(curve) + 1), curve, colour)
    return chart
