"""One image on its way into a batch, and the batch that several of them make."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kdet.data.resize import Size, Window, resize

Batch = dict[str, np.ndarray]

# Shape and type of each entry. B images, H and W multiples of 32, N slots for boxes.
BATCH_FIELDS: dict[str, tuple[tuple[int | None, ...], str]] = {
    "images": ((None, None, None, 3), "float32"),  # [B, H, W, 3], 0..255, zero-padded
    "image_sizes": ((None, 2), "int32"),  # the height and width that are not padding
    "weights": ((None,), "float32"),
    "indices": ((None,), "int32"),  # place in the Dataset, the arrays or the stream
    "boxes": ((None, None, 4), "float32"),  # [B, N, 4], xyxy pixels
    "labels": ((None, None), "int32"),  # real boxes first, then -1
    "is_crowd": ((None, None), "int32"),
}
TARGET_FIELDS = ("boxes", "labels", "is_crowd")


@dataclass(frozen=True)
class Example:
    """An image and its objects. Geometry is only recorded, so that pixels are resampled once.

    The result is `source` resized to `scaled`, cut to `window`, then mirrored if `mirror`.
    `boxes` are always in the result's pixels.
    """

    source: np.ndarray  # [h, w, 3]
    scaled: Size
    window: Window
    canvas: Size  # the room that this image has, whatever its batch mates are
    index: int
    weight: float = 1.0
    mirror: bool = False
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    is_crowd: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    @property
    def size(self) -> Size:
        return self.window[2], self.window[3]

    def pixels(self) -> np.ndarray:
        """The result, [*size, 3]."""
        if self.size == self.scaled == self.source.shape[:2] and not self.mirror:
            return self.source
        return resize(self.source, self.scaled, window=self.window, mirror=self.mirror)

    def keeping(self, keep: np.ndarray) -> "Example":
        """Only the objects where `keep` [N] is true."""
        return replace(
            self, boxes=self.boxes[keep], labels=self.labels[keep], is_crowd=self.is_crowd[keep]
        )


def scale_boxes(boxes: np.ndarray, old: Size, new: Size) -> np.ndarray:
    """`boxes` [N, 4] of an image of size `old`, once that image has size `new`."""
    factors = np.array([new[1] / old[1], new[0] / old[0]] * 2)
    return (boxes * factors).astype(np.float32)


def clip_boxes(boxes: np.ndarray, size: Size) -> np.ndarray:
    """`boxes` [N, 4] cut to an image of `size`."""
    return np.clip(boxes, 0, np.array([size[1], size[0]] * 2, np.float32))


def slots_for(count: int) -> int:
    """Room for `count` boxes on the ladder 16, 64, 256, ..., so that few shapes occur."""
    slots = 16
    while slots < count:
        slots *= 4
    return slots


def largest(sizes: Sequence[Size]) -> Size:
    """The smallest size that holds each of `sizes`."""
    return max(size[0] for size in sizes), max(size[1] for size in sizes)


def collate(examples: Sequence[Example], canvas: Size, slots: int | None) -> Batch:
    """Pad the images to `canvas` and their objects to `slots`. None leaves the objects out."""
    count = len(examples)
    batch = {
        "images": np.zeros((count, *canvas, 3), np.float32),
        "image_sizes": np.array([example.size for example in examples], np.int32),
        "weights": np.array([example.weight for example in examples], np.float32),
        "indices": np.array([example.index for example in examples], np.int32),
    }
    for image, example in zip(batch["images"], examples, strict=True):
        image[: example.size[0], : example.size[1]] = example.pixels()
    if slots is not None:
        batch["boxes"] = np.zeros((count, slots, 4), np.float32)
        batch["labels"] = np.full((count, slots), -1, np.int32)
        batch["is_crowd"] = np.zeros((count, slots), np.int32)
        for row, example in enumerate(examples):
            for name in TARGET_FIELDS:
                batch[name][row, : len(example.labels)] = getattr(example, name)
    return batch
