"""What a model found in one image."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from kdet.errors import KdetError
from kdet.files import PathLike, atomic_path
from kdet.plots.boxes import draw_boxes

if TYPE_CHECKING:
    from kdet.data.sample import Sample

_DRAWN_ABOVE = 0.5
_NOTEBOOK_SIDE = 1024
_FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".webp": "WEBP",
    ".bmp": "BMP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
}


class Detections:
    """The objects found in one image, best first. It shows as a picture in a notebook.

    Indexing selects from every field at once: `found[found.scores > 0.8]`, `found[:3]`.

    Attributes:
        id: The image's file stem, or its position among the inputs if it has no file.
        boxes: float32 `[N, 4]`, as `x1, y1, x2, y2` in the original image's pixels.
        labels: int32 `[N]`, indexing `classes`.
        scores: float32 `[N]`.
        classes: The model's class names.
        masks: None, since the model finds boxes only.
    """

    def __init__(
        self,
        *,
        id: str,
        boxes: ArrayLike,
        labels: ArrayLike,
        scores: ArrayLike,
        classes: Sequence[str],
        image: "Sample | None" = None,
    ) -> None:
        self.id = id
        self.boxes = np.array(boxes, np.float32)
        if not self.boxes.size:
            self.boxes = self.boxes.reshape(0, 4)
        self.labels = np.array(labels, np.int32)
        self.scores = np.array(scores, np.float32)
        self.classes = classes
        self.masks = None
        self._sample = image
        self._check()

    @property
    def names(self) -> list[str]:
        """The class name of each detection."""
        return [self.classes[label] for label in self.labels.tolist()]

    def draw(self, score_threshold: float = _DRAWN_ABOVE) -> Image.Image:
        """The image with the detections that score at least `score_threshold`."""
        return self._picture(score_threshold)

    def save(self, path: PathLike, *, score_threshold: float = _DRAWN_ABOVE) -> None:
        """Write the picture, in the format that the suffix names."""
        format = _FORMATS.get(Path(path).suffix.lower())
        if format is None:
            raise KdetError(
                f"Can't save a picture as {path}: the name must end in one of "
                f"{', '.join(_FORMATS)}. For the numbers, use to_dict()."
            )
        picture = self.draw(score_threshold)
        # JPEG's default halves the resolution of colour, which smears thin lines and text.
        options = {"quality": 92, "subsampling": 0} if format == "JPEG" else {}
        with atomic_path(path) as draft:
            picture.save(draft, format, **options)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON: `id`, and lists of `boxes`, `labels`, `names` and `scores`."""
        return {
            "id": self.id,
            "boxes": _shortest_floats(self.boxes),
            "labels": self.labels.tolist(),
            "names": self.names,
            "scores": _shortest_floats(self.scores),
        }

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: int | slice | ArrayLike) -> "Detections":
        rows = np.atleast_1d(np.arange(len(self))[index])  # type: ignore[index]
        return Detections(
            id=self.id,
            boxes=self.boxes[rows],
            labels=self.labels[rows],
            scores=self.scores[rows],
            classes=self.classes,
            image=self._sample,
        )

    def __iter__(self) -> Iterator["Detections"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        sure = Counter(self[self.scores >= _DRAWN_ABOVE].names).most_common()
        listed = ", ".join(f"{count} {name}" for name, count in sure) or "none"
        return f"<Detections {self.id!r}: {len(self)} in all; scoring {_DRAWN_ABOVE}+: {listed}>"

    def _repr_png_(self) -> bytes | None:
        if self._sample is None:
            return None
        encoded = io.BytesIO()
        self._picture(_DRAWN_ABOVE, _NOTEBOOK_SIDE).save(encoded, "PNG")
        return encoded.getvalue()

    def _picture(self, score_threshold: float, max_side: int | None = None) -> Image.Image:
        if self._sample is None:
            raise KdetError(
                f"The detections for {self.id!r} have no image to draw on. "
                "Get them from detect(), or pass image=Sample(...)."
            )
        shown = self[self.scores >= score_threshold]
        labels, scores = shown.labels.tolist(), shown.scores.tolist()
        return draw_boxes(
            self._sample.image, shown.boxes, labels, shown.names, scores, max_side=max_side
        )

    def _check(self) -> None:
        shapes = (self.boxes.shape, self.labels.shape, self.scores.shape)
        count = self.scores.size
        if shapes != ((count, 4), (count,), (count,)):
            raise KdetError(
                f"The detections for {self.id!r} need boxes [N, 4], labels [N] and scores [N], "
                f"but have {', '.join(str(list(shape)) for shape in shapes)}."
            )
        wrong = self.labels[(self.labels < 0) | (self.labels >= len(self.classes))]
        if wrong.size:
            raise KdetError(
                f"Label {wrong[0]} in the detections for {self.id!r} is not one of the "
                f"{len(self.classes)} classes. Labels run from 0 to {len(self.classes) - 1}."
            )


def _shortest_floats(values: np.ndarray) -> list[Any]:
    """Python floats that print as the float32 does: 0.9, not 0.8999999761581421."""
    return values.astype(str).astype(np.float64).tolist()
