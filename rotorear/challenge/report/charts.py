"""The page's charts of scores and training."""

from collections.abc import Mapping

import numpy as np

from rotorear.challenge.report.curves import histograms, roc
from rotorear.challenge.report.runs import Run
from rotorear.pages.charts import Axis, Chart

_RATES = {0: "0", 0.5: "0.5", 1.0: "1"}


def roc_curves(colours: Mapping[Run, str], split: str, drone: str, title: str) -> Chart:
    axes = Axis(0, 1, "false-positive rate", _RATES), Axis(0, 1, "true-positive rate", _RATES)
    chart = Chart(f"ROC curves of {title}", *axes, title, height=10)
    chart.line([0, 1], [0, 1], "muted", dashed=True)
    for run, colour in reversed(list(colours.items())):  # the best on top
        if f"{split} {drone}" in run.draws:
            x, y = roc(run.clips(split, drone))
            chart.line(x, y, colour)
    return chart


def distributions(run: Run, split: str, drone: str, title: str) -> Chart:
    edges, healthy, faulty = histograms(run.clips(split, drone))
    x = Axis.over(edges[0], edges[-1], "score", "{:.4g}".format)
    y = Axis(0, 1.05 * max(healthy.max(), faulty.max()))
    chart = Chart(f"The healthy and faulty clips' scores in {title}", x, y, title, height=4.5)
    chart.steps(edges, healthy, "healthy", filled=True)
    chart.steps(edges, faulty, "faulty", filled=True)
    return chart


def training_curves(run: Run, colour: str) -> Chart | None:
    if not (seeds := [r.training_loss for r in run.results if len(r.training_loss) > 1]):
        return None
    losses = np.concatenate(seeds)
    x = Axis.over(1, max(map(len, seeds)), "epoch", integer=True)
    y = Axis.over(min(0, losses.min()), 1.05 * losses.max(), "mean loss", "{:.4g}".format)
    chart = Chart("The training loss by epoch", x, y, height=7)
    for own in seeds:
        chart.line(range(1, len(own) + 1), own, colour)
    return chart
