"""Charts of the sizes of a data set's images and boxes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kdet.plots.charts import chart_label, new_figure

_BLUE, _RED = "#3b78c4", "#d6353a"
_BINS = 40
_MOST_CLASSES = 40
_BOX_SIZE = "Box size after resizing: square root of the area, px"


def size_overview(
    image_sizes: np.ndarray,  # [M, 2] height, width
    box_counts: np.ndarray,  # [M]
    box_sides: np.ndarray,  # [N, 2] width, height
    *,
    smallest: float,
) -> Figure:
    """Image sizes, boxes an image, box sizes and box shapes. A line marks `smallest`."""
    figure = new_figure(1000, 600)
    (images, counts), (sizes, shapes) = figure.subplots(2, 2)

    distinct, repeats = np.unique(image_sizes, axis=0, return_counts=True)
    areas = 15 + 285 * repeats / repeats.max(initial=1)
    images.scatter(distinct[:, 1], distinct[:, 0], areas, _BLUE, alpha=0.6, linewidths=0)
    height, width = 1.15 * image_sizes.max(axis=0, initial=1)
    images.set(xlabel="Image width, px", ylabel="Image height, px")
    images.set(xlim=(0, width), ylim=(0, height))

    most = box_counts.max(initial=0)
    step = most // _BINS + 1
    counts.hist(box_counts, np.arange(0, most + step + 1, step) - 0.5, color=_BLUE)
    counts.set(xlabel="Boxes in an image", ylabel="Images")
    counts.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    _log_histogram(sizes, _sizes(box_sides), _BOX_SIZE)
    sizes.axvline(smallest, color=_RED, linestyle="--")
    _log_histogram(shapes, box_sides[:, 0] / box_sides[:, 1], "Box width / height")
    for axes in (counts, sizes, shapes):
        axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return figure


def sizes_by_class(
    box_sides: np.ndarray,  # [N, 2]
    labels: np.ndarray,  # [N]
    names: Sequence[str],
    *,
    smallest: float,
) -> Figure:
    """The range, quartiles and median of box size, for the commonest classes."""
    present, counts = np.unique(labels, return_counts=True)
    shown = present[np.argsort(-counts, kind="stable")][:_MOST_CLASSES]
    sizes, rows = _sizes(box_sides), np.arange(len(shown))
    spreads = [np.percentile(sizes[labels == label], [0, 25, 50, 75, 100]) for label in shown]
    least, lower, median, upper, most = np.reshape(spreads, (-1, 5)).T

    figure = new_figure(1000, 110 + 24 * len(shown))
    axes = figure.subplots()
    axes.hlines(rows, least, most, _BLUE, linewidth=1)
    axes.hlines(rows, lower, upper, _BLUE, linewidth=9)
    axes.scatter(median, rows, 90, "black", marker="|", zorder=3)
    axes.axvline(smallest, color=_RED, linestyle="--")
    axes.set_yticks(rows, [chart_label(names[label], f"class {label}") for label in shown])
    axes.set_ylim(len(shown) - 0.4, -0.6)
    if len(shown) < len(present):
        axes.set_title(f"The {len(shown)} commonest of {len(present)} classes")
    _log_axis(axes, f"{_BOX_SIZE} (range, quartiles, median)")
    return figure


def _sizes(box_sides: np.ndarray) -> np.ndarray:
    return np.sqrt(box_sides.prod(axis=1))


def _log_histogram(axes: Axes, values: np.ndarray, label: str) -> None:
    low, high = (values.min(), values.max()) if len(values) else (1, 1)
    axes.hist(values, np.geomspace(low / 2, high * 2, _BINS).tolist(), color=_BLUE)
    axes.set_ylabel("Boxes")
    _log_axis(axes, label)


def _log_axis(axes: Axes, label: str) -> None:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FuncFormatter(_plain))
    axes.xaxis.minorticks_off()
    axes.set_xlabel(label)


def _plain(value: float, _: int) -> str:
    return f"{value:g}" if value >= 1 else f"1/{1 / value:g}"
