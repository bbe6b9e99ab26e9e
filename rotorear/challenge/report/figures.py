"""The figures of a challenge result, for the technical report."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rotorear.challenge.report.curves import histograms, roc
from rotorear.challenge.report.runs import Run, layout_of
from rotorear.pages.style import COLOURS, FAULTY, HEALTHY, MUTED

_WIDTH = 10.4  # inches
_MOST_COLUMNS = 6


def roc_curves(runs: Sequence[Run]) -> Figure:
    figure = Figure()
    for axes, split, drone in _panels(figure, runs, height=2.2):
        axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, linestyle=":")
        for run, colour in zip(runs, COLOURS, strict=False):
            if f"{split} {drone}" in run.draws:
                axes.plot(*roc(run.clips(split, drone)), color=colour, linewidth=1.5)
        axes.set(xlim=(-0.02, 1), ylim=(0, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    figure.supxlabel("share of healthy clips flagged", fontsize=9)
    figure.supylabel("share of faults found", fontsize=9)
    _legend(figure, [(run.name, colour) for run, colour in zip(runs, COLOURS, strict=False)])
    return figure


def distributions(run: Run) -> Figure:
    figure = Figure()
    for axes, split, drone in _panels(figure, [run], height=1.9):
        edges, *counts = histograms(run.clips(split, drone))
        for own, colour in zip(counts, (HEALTHY, FAULTY), strict=True):
            axes.stairs(own, edges, fill=True, color=colour, alpha=0.55)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    figure.supxlabel("score", fontsize=9)
    _legend(figure, [("healthy", HEALTHY), ("faulty", FAULTY)])
    return figure


def training_curve(run: Run) -> Figure:
    figure = Figure((_WIDTH / 2, 2.2), layout="constrained")
    axes, losses = figure.subplots(), run.result.training_loss
    axes.plot(range(1, len(losses) + 1), losses, color=COLOURS[0], marker="." * (len(losses) < 30))
    axes.set(xlabel="epoch", ylabel="mean training loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _panels(figure: Figure, runs: Sequence[Run], height: float) -> Iterator[tuple[Axes, str, str]]:
    panels = [(split, drone) for split, drones in layout_of(runs).items() for drone in drones]
    columns = min(len(panels), _MOST_COLUMNS)
    rows = -(-len(panels) // columns)
    figure.set_size_inches(min(_WIDTH, 0.6 + 2.6 * columns), 0.4 + height * rows)
    figure.set_layout_engine("constrained")
    for number, (split, drone) in enumerate(panels, 1):
        yield (
            figure.add_subplot(rows, columns, number, title=f"{split}, drone {drone}"),
            split,
            drone,
        )


def _legend(figure: Figure, entries: list[tuple[str, str]]) -> None:
    handles = [Line2D([], [], color=colour, linewidth=3) for _, colour in entries]
    names = [name for name, _ in entries]
    figure.legend(handles, names, loc="outside upper left", ncols=min(len(names), 5))
