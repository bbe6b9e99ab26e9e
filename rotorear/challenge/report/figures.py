"""The figures of a challenge result, for the technical report."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rotorear.challenge.report.charts import histograms, roc
from rotorear.challenge.report.runs import ReportedRun, layout_of
from rotorear.pages.style import COLOURS, FAULTY, HEALTHY, MUTED

_WIDTH = 10.4  # inches
_MOST_COLUMNS = 6
Panel = tuple[Axes, str, str]  # with its split and drone


def roc_curves(runs: Sequence[ReportedRun]) -> Figure:
    figure = Figure()
    for axes, split, drone in _panels(figure, runs, height=2.2):
        axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, linestyle=":")
        for run, colour in zip(runs, COLOURS, strict=False):
            if f"{split} {drone}" in run.draws:
                axes.plot(*roc(run.clips(split, drone)), color=colour, linewidth=1.5)
        axes.set(xlim=(-0.02, 1), ylim=(0, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    figure.supxlabel("share of healthy clips flagged", fontsize=9)
    figure.supylabel("share of faults found", fontsize=9)
    _legend(figure, [run.name for run in runs], COLOURS)
    return figure


def distributions(run: ReportedRun) -> Figure:
    figure = Figure()
    for axes, split, drone in _panels(figure, [run], height=1.9):
        edges, *counts = histograms(run.clips(split, drone))
        for count, colour in zip(counts, (HEALTHY, FAULTY), strict=True):
            axes.stairs(count, edges, fill=True, color=colour, alpha=0.55)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    figure.supxlabel("score", fontsize=9)
    _legend(figure, ["healthy", "faulty"], [HEALTHY, FAULTY])
    return figure


def training_curve(run: ReportedRun) -> Figure:
    figure = Figure((_WIDTH / 2, 2.2), layout="constrained")
    axes, losses = figure.subplots(), run.result.training_loss
    marker = "." if len(losses) < 30 else ""
    axes.plot(range(1, len(losses) + 1), losses, color=COLOURS[0], marker=marker)
    axes.set(xlabel="epoch", ylabel="mean training loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _panels(figure: Figure, runs: Sequence[ReportedRun], height: float) -> Iterator[Panel]:
    panels = [(split, drone) for split, drones in layout_of(runs).items() for drone in drones]
    columns = min(len(panels), _MOST_COLUMNS)
    rows = -(-len(panels) // columns)
    figure.set_size_inches(min(_WIDTH, 0.6 + 2.6 * columns), 0.4 + height * rows)
    figure.set_layout_engine("constrained")
    for number, (split, drone) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number, title=f"{split}, drone {drone}")
        yield axes, split, drone


def _legend(figure: Figure, names: list[str], colours: Sequence[str]) -> None:
    handles = [Line2D([], [], color=colour, linewidth=3) for colour in colours[: len(names)]]
    figure.legend(handles, names, loc="outside upper left", ncols=min(len(names), 5))
