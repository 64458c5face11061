"""Charts on matplotlib axes."""

import textwrap

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from labelkit.charts.specs import Chart, Curve, Heatmap, Histogram, Intervals, Scatter, truncate_middle

BLUE = "#0072b2"


def draw_chart(chart: Chart, axes: Axes | None) -> Axes:
    """Draw `chart` on `axes`, or on a new figure if `axes` is None, and return the axes."""
    axes = axes or pyplot.subplots(layout="constrained")[1]
    match chart:
        case Histogram():
            _draw_histogram(chart, axes)
        case Heatmap():
            _draw_heatmap(chart, axes)
        case Intervals():
            _draw_intervals(chart, axes)
        case Curve():
            _draw_curve(chart, axes)
        case Scatter():
            _draw_scatter(chart, axes)
    axes.set_xlabel(chart.x_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _format_tick_label(name: object) -> str:
    return textwrap.fill(truncate_middle(name, 60), 30)


def _draw_histogram(chart: Histogram, axes: Axes) -> None:
    axes.stairs(chart.counts, np.linspace(0, 1, len(chart.counts) + 1), fill=True, color=BLUE)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel("Items")


def _draw_heatmap(chart: Heatmap, axes: Axes) -> None:
    axes.imshow(chart.intensity, cmap="Blues", vmin=0, vmax=2, aspect="auto")
    names = [_format_tick_label(name) for name in chart.cells.index]
    # Without parse_math=False, a label between dollar signs would be typeset as a formula.
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    for (row, column), value in np.ndenumerate(chart.cells.to_numpy()):
        axes.text(column, row, chart.format_cell(value), ha="center", va="center", fontsize="x-small")
    axes.set_ylabel(chart.y_label)


def _draw_intervals(chart: Intervals, axes: Axes) -> None:
    rows, y_positions = chart.rows, -np.arange(len(chart.rows))
    axes.hlines(y_positions, rows["low"], rows["high"], color=BLUE)
    axes.plot(rows["value"], y_positions, "o", color=BLUE)
    axes.set_yticks(y_positions, [_format_tick_label(name) for name in rows.index], parse_math=False)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_scatter(chart: Scatter, axes: Axes) -> None:
    axes.scatter(chart.points["x"], chart.points["y"], s=10, color=BLUE, alpha=0.4, linewidths=0)
    axes.axhline(0, linestyle="--", color="grey")
    axes.set_ylabel(chart.y_label)


def _draw_curve(chart: Curve, axes: Axes) -> None:
    points = chart.points
    axes.fill_between(points.index, points["low"], points["high"], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(points.index, points["value"], "o-", color=BLUE)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel(chart.y_label)
    if chart.is_x_proportion:
        axes.plot([0, 1], [0, 1], "--", color="grey")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.set_xscale("log")
