"""One image and its objects."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from kdet.data.images import ImageSource, image_size, read_image
from kdet.errors import KdetError


class Sample:
    """An image (an array, a path, encoded bytes or a PIL image) and the objects in it.

    Attributes:
        id: The image file's stem, unless given.
        boxes: float32 `[N, 4]`, `xyxy` in the pixels of `image`.
        labels: int32 `[N]`, indices into the data set's `classes`.
        is_crowd, is_difficult: bool `[N]`; evaluation neither demands nor punishes these.
        areas: float64 `[N]`, the annotation's own area, or else the box's.
        source_id: The annotation file's own id for the image, if it has one.
    """

    def __init__(
        self,
        image: ImageSource,
        boxes: Any = (),
        labels: Any = (),
        *,
        id: str | None = None,
        is_crowd: Any = None,
        is_difficult: Any = None,
        areas: Any = None,
        source_id: int | str | None = None,
        size: tuple[int, int] | None = None,
    ) -> None:
        self.source = image
        self.id = str(id) if id is not None else self.path.stem if self.path else "image"
        self.source_id = source_id
        self.masks = None
        self._size = size
        with np.errstate(over="ignore"):  # What overflows is listed as not finite.
            self.boxes = self._numbers("boxes", boxes).astype(np.float32)
        if not self.boxes.size:
            self.boxes = self.boxes.reshape(0, 4)
        if self.boxes.ndim != 2 or self.boxes.shape[1] != 4:
            raise self._error("boxes", f"must have the shape [N, 4], not {list(self.boxes.shape)}")
        whole = self._column("labels", labels)
        if not ((np.abs(whole) < 2**31) & (whole == np.floor(whole))).all():
            raise self._error("labels", "must be whole numbers that index the classes")
        self.labels = whole.astype(np.int32)
        self.is_crowd = self._flags("is_crowd", is_crowd)
        self.is_difficult = self._flags("is_difficult", is_difficult)
        self.areas = box_areas(self.boxes) if areas is None else self._column("areas", areas)

    @property
    def image(self) -> np.ndarray:
        """Upright RGB pixels, uint8 `[H, W, 3]`, decoded at each use."""
        return read_image(self.source)

    @property
    def size(self) -> tuple[int, int]:
        """The (height, width) of `image`, found without decoding it."""
        if self._size is None:
            self._size = image_size(self.source)
        return self._size

    @property
    def path(self) -> Path | None:
        """The image's file, if it has one."""
        return Path(self.source) if isinstance(self.source, str | os.PathLike) else None

    def __repr__(self) -> str:
        return f"<Sample {self.id!r}: {len(self.boxes)} boxes>"

    def _numbers(self, field: str, values: Any) -> np.ndarray:
        try:
            return np.asarray(values).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise self._error(field, f"must be an array of numbers ({error})") from error

    def _column(self, field: str, values: Any) -> np.ndarray:
        column = self._numbers(field, values)
        if column.shape != (len(self.boxes),):
            raise self._error(
                field, f"must have one value a box, [{len(self.boxes)}], not {list(column.shape)}"
            )
        return column

    def _flags(self, field: str, values: Any) -> np.ndarray:
        return (
            np.zeros(len(self.boxes), bool) if values is None else self._column(field, values) != 0
        )

    def _error(self, field: str, problem: str) -> KdetError:
        return KdetError(f"Sample {self.id!r}: `{field}` {problem}.")


def box_areas(boxes: np.ndarray) -> np.ndarray:
    """float64 `[N]` from xyxy `[N, 4]`."""
    with np.errstate(invalid="ignore"):
        return (boxes[:, 2:].astype(np.float64) - boxes[:, :2]).prod(axis=1)
