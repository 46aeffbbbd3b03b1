"""Charts of how well a detector does: precision against recall, and the confusion matrix."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from kdet.plots.charts import chart_label, new_figure
from kdet.plots.colors import class_color

_NAMED_CURVES = 10
_MOST_CLASSES = 24


def precision_recall_chart(
    curves: Mapping[str, np.ndarray],  # precision at evenly spaced recalls
    points: Mapping[str, tuple[float, float]],  # recall, precision
    classes: Sequence[str],
) -> Figure:
    """Each class and their mean. Of many classes, the weakest are named and the rest are grey."""
    figure = new_figure(900, 440)
    axes = figure.subplots()
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
    axes.grid(alpha=0.25)
    if not curves:
        return figure
    precisions = np.array(list(curves.values()))
    recalls = np.linspace(0, 1, precisions.shape[1])
    ranked = sorted(curves, key=lambda name: curves[name].mean())
    is_crowded = len(ranked) > _NAMED_CURVES
    if is_crowded:
        others = np.array([curves[name] for name in ranked[_NAMED_CURVES:]])
        axes.plot(recalls, others.T, color="0.82", linewidth=0.6)
    lines, names = [], []
    for place, name in enumerate(ranked[:_NAMED_CURVES]):
        label = classes.index(name)
        color = np.array(class_color(place if is_crowded else label)) / 255
        lines += axes.plot(recalls, curves[name], color=color)
        names.append(f"{chart_label(name, f'class {label}')}  {curves[name].mean():.3f}")
        if name in points:
            axes.plot(*points[name], "o", color=color)
    if len(curves) > 1:
        lines += axes.plot(recalls, precisions.mean(axis=0), "k--")
        names.append(f"mean  {precisions.mean():.3f}")
    title = f"AP50: the weakest {_NAMED_CURVES} of {len(curves)}" if is_crowded else "AP50"
    # The names are set afterwards, since a legend may leave out one that begins with "_".
    legend = figure.legend(lines, ["-"] * len(lines), loc="outside right upper", title=title)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
    return figure


def confusion_chart(
    counts: np.ndarray,  # [K + 1, K + 1] labelled, detected; the background is last
    classes: Sequence[str],
) -> Figure:
    """The classes that occur. Of many, those most often mixed up, and then most often wrong."""
    wrong = counts - np.diag(counts.diagonal())
    mixed = wrong[:-1, :-1].sum(axis=0) + wrong[:-1, :-1].sum(axis=1)
    order = np.lexsort((-(wrong[-1, :-1] + wrong[:-1, -1]), -mixed))
    present = order[(counts.sum(axis=0) + counts.sum(axis=1))[order] > 0]
    labels = sorted(present[:_MOST_CLASSES].tolist())
    names = [chart_label(classes[label], f"class {label}") for label in labels]
    shown = np.ix_([*labels, -1], [*labels, -1])
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[shown]

    side = 260 + 30 * max(len(shares), 5) + 4 * max(map(len, names), default=0)
    figure = new_figure(side + 40, side)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    font_size = 10 if len(shares) <= 10 else 7
    for (row, column), count in np.ndenumerate(counts[shown]):
        if count:
            ink = "white" if shares[row, column] > 0.55 else "black"
            style = {"ha": "center", "va": "center", "size": font_size, "in_layout": False}
            axes.text(column, row, str(count), style, color=ink)
    places = range(len(shares))
    axes.set_xticks(places, [*names, "(missed)"], rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(places, [*names, "(background)"])
    axes.set(xlabel="Detected", ylabel="Labelled")
    if len(labels) < len(present):
        axes.set_title(f"The {len(labels)} most confused of {len(present)} classes")
    return figure
