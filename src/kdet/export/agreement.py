"""Whether two runtimes found the same things. Their order may differ, so they are paired up."""

from dataclasses import dataclass

import numpy as np

from kdet.export.plan import Arrays, Plan

ENOUGH = 10  # detections, below which a comparison shows little


@dataclass(frozen=True)
class Margins:
    """How far the two of a pair may differ, and how many detections may have no pair."""

    score: float
    pixels: float
    box_share: float  # of the box's longer side, where that is more than `pixels`
    mask: float  # the mean over a mask's probabilities
    strays: float  # a share; near-ties flip in top-k and NMS


_LOOSE = Margins(score=0.03, pixels=2.0, box_share=0.02, mask=0.05, strays=0.2)
MARGINS = {
    "float32": Margins(score=1e-3, pixels=0.5, box_share=0.0, mask=0.01, strays=0.05),
    "float16": _LOOSE,
    "int8": _LOOSE,
}


@dataclass
class Agreement:
    """A tally over images. Each adds the count of whichever side found more."""

    plan: Plan
    compared: int = 0
    paired: int = 0
    strays: int = 0  # unpaired, and not for want of a place at the cut-off

    @property
    def holds(self) -> bool:
        allowed = max(1, MARGINS[self.plan.precision].strays * self.compared)
        # Or an export whose scores are all alike could excuse every detection as a tie.
        has_pairs = self.compared < ENOUGH or self.paired >= self.compared / 4
        return self.strays <= allowed and has_pairs

    def add(self, expected: Arrays, found: Arrays, row: int) -> None:
        """Pair up one image of two `Run`s' outputs."""
        first, second = _image(expected, row), _image(found, row)
        rows, columns = _pairs(first, second, MARGINS[self.plan.precision])
        self.compared += max(len(first["scores"]), len(second["scores"]))
        self.paired += len(rows)
        self.strays += max(self._strays(first, rows, second), self._strays(second, columns, first))

    def _strays(self, own: Arrays, paired: list[int], other: Arrays) -> int:
        plan, scores = self.plan, other["scores"]
        cut_off = scores.min() if len(scores) == plan.max_detections else plan.score_threshold
        unpaired = np.delete(own["scores"], paired)
        return int((unpaired > cut_off + MARGINS[plan.precision].score).sum())


def _image(outputs: Arrays, row: int) -> Arrays:
    count = outputs["counts"][row]
    return {name: values[row, :count] for name, values in outputs.items() if name != "counts"}


def _pairs(first: Arrays, second: Arrays, margins: Margins) -> tuple[list[int], list[int]]:
    """The rows of each side that are paired one to one, closest boxes first."""
    distances = np.abs(first["boxes"][:, None] - second["boxes"]).max(axis=2)  # [N, M]
    sides = (first["boxes"][:, 2:] - first["boxes"][:, :2]).max(axis=1, keepdims=True)
    alike = (
        (first["labels"][:, None] == second["labels"])
        & (np.abs(first["scores"][:, None] - second["scores"]) <= margins.score)
        & (distances <= np.maximum(margins.pixels, margins.box_share * sides))
    )
    rows: list[int] = []
    columns: list[int] = []
    for row, column in np.argwhere(alike)[np.argsort(distances[alike], kind="stable")].tolist():
        is_free = row not in rows and column not in columns
        gap = np.abs(first["masks"][row] - second["masks"][column]) if "masks" in first else 0.0
        if is_free and np.mean(gap) <= margins.mask:
            rows.append(row)
            columns.append(column)
    return rows, columns
