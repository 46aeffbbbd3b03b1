"""Random changes to an image that its boxes follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kdet.data.examples import Example, clip_boxes, scale_boxes
from kdet.errors import KdetError

Augmentation = Callable[[Example, np.random.Generator], Example]


@dataclass(frozen=True)
class HorizontalFlip:
    """Swap left and right."""

    probability: float = 0.5

    def __call__(self, example: Example, random: np.random.Generator) -> Example:
        if random.random() >= self.probability:
            return example
        boxes = example.boxes[:, [2, 1, 0, 3]]
        boxes[:, ::2] = example.size[1] - boxes[:, ::2]
        return replace(example, boxes=boxes, mirror=not example.mirror)


@dataclass(frozen=True)
class ScaleJitter:
    """Scale by a log-uniform factor, and crop at a random offset what outgrows the canvas."""

    low: float = 0.8
    high: float = 1.25
    min_visible: float = 0.3  # a box with less of its area left in the crop is removed

    def __call__(self, example: Example, random: np.random.Generator) -> Example:
        factor = float(np.exp(random.uniform(np.log(self.low), np.log(self.high))))
        return self._crop(_scale(example, factor), random)

    def _crop(self, example: Example, random: np.random.Generator) -> Example:
        top, left, old_height, old_width = example.window
        height, width = min(old_height, example.canvas[0]), min(old_width, example.canvas[1])
        y = int(random.integers(old_height - height + 1))
        x = int(random.integers(old_width - width + 1))
        # The window is taken before mirroring, so there the offset counts from the other edge.
        left += old_width - width - x if example.mirror else x
        boxes = clip_boxes(example.boxes - np.array([x, y, x, y], np.float32), (height, width))
        # What is left of a crowd is still a crowd, and must not be learnt as background.
        needed = np.where(example.is_crowd, 0, self.min_visible * _areas(example.boxes))
        cropped = replace(example, window=(top + y, left, height, width), boxes=boxes)
        return cropped.keeping(_areas(boxes) > needed)


def _scale(example: Example, factor: float) -> Example:
    old = example.scaled
    new = max(1, round(old[0] * factor)), max(1, round(old[1] * factor))
    top, height = _scale_span(example.window[0], example.window[2], old[0], new[0])
    left, width = _scale_span(example.window[1], example.window[3], old[1], new[1])
    boxes = scale_boxes(example.boxes, example.size, (height, width))
    return replace(example, scaled=new, window=(top, left, height, width), boxes=boxes)


def _scale_span(start: int, length: int, old: int, new: int) -> tuple[int, int]:
    first = min(round(start * new / old), new - 1)
    return first, max(1, round((start + length) * new / old) - first)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


_BY_NAME: dict[str, Augmentation] = {"flip": HorizontalFlip(), "scale_jitter": ScaleJitter()}
DATASET_DEFAULT = ("flip", "scale_jitter")


def resolve(augment: Any, *, auto: Sequence[str]) -> list[Augmentation]:
    """The steps that a user's `augment=` asks for. `auto` is what "auto" stands for."""
    if augment is None or augment is False:
        return []
    if augment is True or (isinstance(augment, str) and augment == "auto"):
        augment = auto
    return [_step(step) for step in (augment if isinstance(augment, list | tuple) else [augment])]


def _step(step: Any) -> Augmentation:
    if isinstance(step, HorizontalFlip | ScaleJitter):
        return step
    if isinstance(step, str) and step in _BY_NAME:
        return _BY_NAME[step]
    raise KdetError(
        f'augment: {step!r} is not an augmentation. Use "auto", None, or a list of these names: '
        f"{', '.join(_BY_NAME)}."
    )


def augmented(example: Example, steps: Sequence[Augmentation], seed: int, epoch: int) -> Example:
    """Apply `steps` with the image's own random stream, whichever batch or thread it is in."""
    if steps:
        random = np.random.default_rng(
            np.random.SeedSequence(seed, spawn_key=(epoch, example.index))
        )
        for step in steps:
            example = step(example, random)
    return example
