"""The charts of scores and training, for the page and for a submission's technical report."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rotorear.challenge.layouts import LAYOUTS
from rotorear.challenge.report.runs import ReportedRun, drones_by_split
from rotorear.metrics import roc_curve
from rotorear.pages.charts import Axis, Chart

_RATES = {0: "0", 0.5: "0.5", 1.0: "1"}


def roc_curves(colours: Mapping[ReportedRun, str]) -> Iterator[Chart]:
    axes = Axis(0, 1, "false-positive rate", _RATES), Axis(0, 1, "true-positive rate", _RATES)
    for split, drone, title in _panels(list(colours)):
        chart = Chart(f"ROC curves of {title}", *axes, title, height=10)
        chart.line([0, 1], [0, 1], "muted", dashed=True)
        for run, colour in reversed(list(colours.items())):  # the best on top
            if f"{split} {drone}" in run.draws:
                clips = run.clips(split, drone)
                x, y = roc_curve([clip.faulty for clip in clips], [clip.score for clip in clips])
                chart.line(x, y, colour)
        yield chart


def distributions(run: ReportedRun) -> Iterator[Chart]:
    for split, drone, title in _panels([run]):
        clips = run.clips(split, drone)
        scores, label = np.array([c.score for c in clips]), np.array([c.faulty for c in clips])
        scores = scores.clip(*np.percentile(scores, [0.5, 99]))  # outliers join the outer bins
        edges = np.histogram_bin_edges(scores, 28)
        healthy, faulty = (np.histogram(scores[rows], edges)[0] for rows in (~label, label))
        x = Axis.over(edges[0], edges[-1], "score", "{:.4g}".format)
        y = Axis(0, 1.05 * max(healthy.max(), faulty.max()))
        chart = Chart(f"The healthy and faulty clips' scores in {title}", x, y, title, height=4.5)
        chart.steps(edges, healthy, "healthy", filled=True)
        chart.steps(edges, faulty, "faulty", filled=True)
        yield chart


def training_curves(run: ReportedRun, colour: str, *, from_zero: bool = True) -> Chart | None:
    if not (seeds := [r.training_loss for r in run.results if len(r.training_loss) > 1]):
        return None
    low, high = min(map(min, seeds)), max(map(max, seeds))
    x = Axis.over(1, max(map(len, seeds)), "epoch", integer=True)
    low, high = (min(0, low), 1.05 * high) if from_zero else (low, high)
    y = Axis.over(low, high, "mean loss", "{:.4g}".format)
    chart = Chart("The training loss by epoch", x, y, height=7)
    for curve in seeds:
        chart.line(range(1, len(curve) + 1), curve, colour)
    return chart


def _panels(runs: Sequence[ReportedRun]) -> Iterator[tuple[str, str, str]]:
    """Each split and drone, and the title of its chart."""
    group = LAYOUTS[runs[0].result.layout].group_name
    for split, drones in drones_by_split(runs).items():
        for drone in drones:
            yield split, drone, f"{split}, {group} {drone}" if drone else split
