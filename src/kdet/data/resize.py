"""The size that an image is given, the canvas that it is padded to, and the resampling itself."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from kdet.errors import KdetError

Size = tuple[int, int]  # height, width
Window = tuple[int, int, int, int]  # top, left, height, width

STRIDE = 32  # of the backbone's coarsest level; every canvas is a multiple of it


def round_up(side: float) -> int:
    """The next multiple of the stride."""
    return int(-(-side // STRIDE)) * STRIDE


@dataclass(frozen=True)
class ResizeRule:
    """Scale the short side to `min_size`, unless the long side would then exceed `max_size`."""

    min_size: int
    max_size: int
    canvas: str = "auto"

    def __post_init__(self) -> None:
        for name in ("min_size", "max_size"):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
                raise KdetError(f"{name} must be a positive whole number of pixels, got {value!r}.")
        if self.min_size > self.max_size:
            raise KdetError(
                f"min_size={self.min_size} is above max_size={self.max_size}. They bound an "
                "image's short and long side, so raise max_size too."
            )
        if self.canvas not in ("auto", "exact"):
            raise KdetError(f'canvas must be "auto" or "exact", got {self.canvas!r}.')

    def resized(self, size: Size) -> Size:
        """The size after scaling. It is truncated as in torchvision, so 800 can come out as 799."""
        height, width = int(size[0]), int(size[1])
        scale = min(self.min_size / min(height, width), self.max_size / max(height, width))
        return max(1, int(height * scale)), max(1, int(width * scale))

    def canvas_for(self, size: Size) -> Size:
        """The padded size for an image whose original size is `size`."""
        height, width = self.resized(size)
        return self._padded(height), self._padded(width)

    def fit(self, image: np.ndarray) -> tuple[np.ndarray, Size]:
        """`image` [h, w, 3] resized onto its canvas, float32 [H, W, 3], and the size it fills."""
        original = image.shape[0], image.shape[1]
        height, width = self.resized(original)
        canvas = np.zeros((*self.canvas_for(original), image.shape[2]), np.float32)
        canvas[:height, :width] = resize(image, (height, width))
        return canvas, (height, width)

    def _padded(self, side: int) -> int:
        if self.canvas == "exact":
            return round_up(side)
        low, high = self.min_size, self.max_size
        rungs = map(round_up, (low / 2, low, (low + high) / 2, high))
        return next(rung for rung in rungs if rung >= side)


def resize(
    image: np.ndarray, size: Size, *, window: Window | None = None, mirror: bool = False
) -> np.ndarray:
    """Resample `image` [h, w, C] to float32: bilinear, half-pixel centres, no antialiasing.

    With `window`, only that part of the result is computed. `mirror` swaps its left and right.
    """
    top, left, height, width = window or (0, 0, *size)
    channels = image.shape[2]
    rows = np.arange(top, top + height)
    columns = np.arange(left, left + width)[:: -1 if mirror else 1]

    # Rows of interleaved channels keep NumPy's inner loops long; a last axis of 3 is far slower.
    flat = image.reshape(image.shape[0], -1)
    above, below, down = _neighbours(rows, image.shape[0], size[0])
    flat = _blend(flat, above, below, down[:, None], axis=0)
    before, after, across = _neighbours(columns, image.shape[1], size[1])
    before, after = ((i[:, None] * channels + np.arange(channels)).ravel() for i in (before, after))
    flat = _blend(flat, before, after, across.repeat(channels), axis=1)
    return flat.reshape(height, width, channels)


def _neighbours(positions: np.ndarray, old: int, new: int) -> tuple[np.ndarray, ...]:
    """The source pixels on both sides of each output position, and the second one's share."""
    centres = np.clip((positions + 0.5) * (old / new) - 0.5, 0, old - 1)
    first = centres.astype(np.intp)
    return first, np.minimum(first + 1, old - 1), (centres - first).astype(np.float32)


def _blend(
    values: np.ndarray, first: np.ndarray, second: np.ndarray, share: np.ndarray, *, axis: int
) -> np.ndarray:
    # The indices are in range; mode="clip" only spares NumPy its slower checked loop.
    result = values.take(first, axis, mode="clip").astype(np.float32, copy=False)
    if share.any():
        step = values.take(second, axis, mode="clip").astype(np.float32, copy=False)
        step -= result
        step *= share
        result += step
    return result
