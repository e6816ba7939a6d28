"""The charts that reports share, in colours that colour-blind readers can tell apart."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

BROWN, PALE, MINT, TEAL = "#8c510a", "#f3efe2", "#80cdc1", "#01665e"
INK, NO_DATA = "#1f2a2a", "#a9aeb4"

WIDTH = 9  # Inches.
_DOTS_PER_INCH = 150
_MOST_DOTS = 4000


def chart(description: str, height: float = 2.8, **grid: Any) -> tuple[Figure, Any]:
    """A figure with plain axes. The description is what a screen reader says."""
    figure = Figure((WIDTH, height), _DOTS_PER_INCH, layout="constrained")
    figure.set_label(description)
    axes = figure.subplots(**grid)
    for one in figure.axes:
        one.spines[["top", "right"]].set_visible(False)
        one.tick_params(labelsize=9, colors=INK)
    return figure, axes


def panels(
    description: str, count: int, height: float, columns: int | None = None, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A chart of `count` axes, each `height` tall, in one row or else in rows of `columns`."""
    columns = min(columns or count, count)
    rows = math.ceil(count / columns)
    figure, _ = chart(description, rows * height, nrows=rows, ncols=columns, **shared)
    for spare in figure.axes[count:]:
        spare.remove()
    return figure, figure.axes


def over_time(axes: Axes, label: str, title: str = "") -> None:
    """Finish axes whose x is time."""
    locator = AutoDateLocator()
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    axes.margins(x=0)
    label_axes(axes, y=label, title=title)


def label_axes(axes: Axes, *, x: str = "", y: str = "", title: str = "") -> None:
    """Name the axes, and put a legend above them if anything is labelled."""
    axes.set_xlabel(x, fontsize=9, parse_math=False)
    axes.set_ylabel(y, fontsize=9, parse_math=False)
    axes.set_title(title, loc="left", y=1, fontsize=10, color=INK, parse_math=False)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=5,
            frameon=False,
            fontsize=9,
            borderpad=0,
        )


def scatter(axes: Axes, x: Any, y: Any, colour: str = TEAL) -> None:
    """A cloud of pairs: at most a few thousand of them, and fainter if they are many."""
    x, y = thinned_points(np.column_stack([x, y])).T
    size, alpha = (14, 0.7) if len(x) < 300 else (6, 0.35)
    axes.scatter(x, y, size, colour, alpha=alpha, linewidths=0)


def thinned_points(points: np.ndarray) -> np.ndarray:
    """As many rows as a figure can show, drawn at random."""
    return np.random.default_rng(0).permutation(points)[:_MOST_DOTS]


def against_observed(pairs: Mapping[str, tuple[Any, Any]], observed: str) -> Figure:
    """A panel for each titled pair of observed and predicted values."""
    figure, grid = panels("Held-out predictions against observations", len(pairs), 3.4)
    for axes, (title, pair) in zip(grid, pairs.items(), strict=True):
        scatter(axes, *pair)
        ends = *axes.get_xlim(), *axes.get_ylim()
        limits = min(ends), max(ends)
        axes.plot(limits, limits, color=INK, linewidth=0.8)
        axes.set(xlim=limits, ylim=limits, aspect=1)
        label_axes(axes, x=observed, y="Predicted", title=title)
    return figure
