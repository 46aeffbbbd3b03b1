"""Labels that the detections give reason to doubt, on one scale from 0 to 1."""

from collections.abc import Container, Iterator
from typing import Literal, TypedDict

import numpy as np

from kdet.evaluation.matching import MATCH_IOU, NEAR_IOU, Matching, rows_in
from kdet.inference.overlaps import pairwise_iou, share_inside

Kind = Literal["wrong class", "missing label", "misplaced box", "spurious box"]

_LEAST_LISTED = 0.25
_PAIRS_AT_ONCE = 2**19
# A class that is not listed for a box may still have scored up to detect()'s default threshold.
_UNLISTED_SCORE = 0.05
# That a model saw nothing is weaker evidence than anything it is sure it saw.
_WEIGHT_OF_SILENCE = 0.5


class Mistake(TypedDict):
    """A doubtful label. `box` is the labelled one, or for a missing label the detected one.

    `index` is the image's position in the data. `likelihood` ranks; it is not a probability.
    """

    kind: Kind
    id: str
    index: int
    box: list[float]
    labelled: str | None
    suggested: str | None
    suggested_box: list[float] | None
    likelihood: float


def likely_mistakes(
    matching: Matching, ids: list[str], classes: list[str], labelled: Container[str]
) -> list[Mistake]:
    """Likeliest first. Only the classes in `labelled`, which the data has, are suggested."""
    is_known = np.array([name in labelled for name in classes], bool)
    labels = matching.objects["labels"]
    found = np.bincount(labels[matching.matches[matching.is_true]], minlength=len(classes))
    recalls = found / np.maximum(np.bincount(labels[matching.is_counted], minlength=len(found)), 1)
    is_counted, mistakes = matching.is_counted, []
    for index, name in enumerate(ids):
        image = _Image(matching, index, is_counted, is_known)
        for kind, row, witness, likelihood in image.doubts(recalls):
            if likelihood < _LEAST_LISTED:
                continue
            seen = None if witness is None else _listed(image.found_boxes[witness])
            mistakes.append(
                Mistake(
                    kind=kind,
                    id=name,
                    index=index,
                    box=_listed(image.found_boxes[witness] if row is None else image.boxes[row]),
                    labelled=None if row is None else classes[image.labels[row]],
                    suggested=None if witness is None else classes[image.found_labels[witness]],
                    suggested_box=seen,
                    likelihood=float(likelihood),
                )
            )
    return sorted(mistakes, key=lambda mistake: -mistake["likelihood"])


# The kind, the object's row, the row of the detection that speaks against it, and the likelihood.
_Doubt = tuple[Kind, int | None, int | None, float]


class _Image:
    """One image's objects `[N]` and detections `[D]`."""

    def __init__(
        self, matching: Matching, index: int, is_counted: np.ndarray, is_known: np.ndarray
    ) -> None:
        objects, found = matching.objects, matching.found
        mine, its = rows_in(objects, index), rows_in(found, index)
        self.boxes, self.labels = objects["boxes"][mine], objects["labels"][mine]
        self.found_boxes, self.found_labels = found["boxes"][its], found["labels"][its]
        self._scores, self._is_counted = found["scores"][its].clip(0, 1), is_counted[mine]
        self._is_witness = matching.is_false[its] & is_known[self.found_labels]
        # A detection speaks of one object only: the one it found, or else the one it fits best.
        matches, self._subjects = matching.matches[its], np.full(len(self._scores), -1)
        for rows in self._chunks(np.arange(len(self._scores))):
            ious = pairwise_iou(self.found_boxes[rows], self.boxes)
            self._subjects[rows] = np.where(ious.max(axis=1) >= MATCH_IOU, ious.argmax(axis=1), -1)
        self._subjects[matches >= 0] = matches[matches >= 0] - mine.start
        crowds = self.boxes[objects["is_crowd"][mine] != 0]
        in_crowd = share_inside(self.found_boxes, crowds).max(axis=1, initial=0)
        self._is_free = self._is_witness & (self._subjects < 0) & (in_crowd < MATCH_IOU)

    def doubts(self, recalls: np.ndarray) -> Iterator[_Doubt]:
        for row in np.flatnonzero(self._is_counted).tolist():
            if (self._subjects == row).any():
                yield from self._wrong_class(row)
            elif self._ious(row).max(initial=0) < NEAR_IOU:
                yield "spurious box", row, None, _WEIGHT_OF_SILENCE * recalls[self.labels[row]]
            else:
                yield from self._misplaced(row)
        yield from self._missing()

    def _wrong_class(self, row: int) -> Iterator[_Doubt]:
        """Label and model agree that something is there, so only the classes' shares matter."""
        scores = np.where(self._subjects == row, self._scores, 0)
        agrees = self.found_labels == self.labels[row]
        rivals = np.where(self._is_witness & ~agrees, scores, 0)
        own, other = scores[agrees].max(initial=0), rivals.max()
        if other > own:
            share = other / (other + max(own, _UNLISTED_SCORE))
            yield "wrong class", row, int(rivals.argmax()), share

    def _misplaced(self, row: int) -> Iterator[_Doubt]:
        ious = self._ious(row)
        is_near = self._is_free & (self.found_labels == self.labels[row]) & (ious >= NEAR_IOU)
        if is_near.any():
            witness = int(np.where(is_near, self._scores, -1).argmax())
            self._spend(witness)
            yield "misplaced box", row, witness, self._scores[witness] * (1 - ious[witness])

    def _missing(self) -> Iterator[_Doubt]:
        """The score, less the part that a label nearby, or one of its class around it, explains."""
        rows = np.flatnonzero(self._is_free & (self._scores >= _LEAST_LISTED))
        explained = np.zeros(len(self._scores))
        for part in self._chunks(rows):
            pair = self.found_boxes[part], self.boxes
            is_same = self.found_labels[part, None] == self.labels
            explained[part] = np.where(is_same, share_inside(*pair), pairwise_iou(*pair)).max(
                axis=1
            )
        likelihoods = self._scores[rows] * (1 - explained[rows])
        for place in np.argsort(-likelihoods, kind="stable"):
            if self._is_free[witness := int(rows[place])]:
                self._spend(witness)
                yield "missing label", None, witness, likelihoods[place]

    def _ious(self, row: int) -> np.ndarray:
        return pairwise_iou(self.found_boxes, self.boxes[[row]])[:, 0]

    def _chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Few enough detections at a time to compare with all objects; none without objects."""
        if not len(self.boxes):
            return []
        return np.array_split(rows, len(rows) * len(self.boxes) // _PAIRS_AT_ONCE + 1)

    def _spend(self, witness: int) -> None:
        """Other detections of the same thing must not list it again."""
        self._is_free &= (
            pairwise_iou(self.found_boxes, self.found_boxes[[witness]])[:, 0] < MATCH_IOU
        )


def _listed(box: np.ndarray) -> list[float]:
    return box.round(2).tolist()
