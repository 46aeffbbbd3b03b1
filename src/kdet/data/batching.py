"""Batches from a Dataset: which images go together in an epoch, and loading them."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from kdet.data import augmentation, tf_data
from kdet.data.box_formats import check_box_format, from_xyxy
from kdet.data.examples import (
    BATCH_FIELDS,
    Batch,
    Example,
    collate,
    largest,
    scale_boxes,
    slots_for,
)
from kdet.data.resize import ResizeRule, Size
from kdet.errors import KdetError

if TYPE_CHECKING:
    from kdet.data.dataset import Dataset
    from kdet.data.sample import Sample

# "always": a batch holds one canvas. "mostly": each canvas's leftovers share batches, so that
# only one batch is short. "never": images stay in their order.
Grouping = Literal["always", "mostly", "never"]


@dataclass(frozen=True)
class Schedule:
    """The order and the augmentation of every epoch, as a function of the seed."""

    batch_size: int
    shuffle: bool
    augment: Sequence[augmentation.Augmentation]
    seed: int

    def __post_init__(self) -> None:
        size: Any = self.batch_size
        if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
            raise KdetError(f"batch_size must be a whole number of at least 1, got {size!r}.")
        seed: Any = self.seed
        if not isinstance(seed, Integral) or int(seed) < 0:
            raise KdetError(f"seed must be a whole number of at least 0, got {seed!r}.")

    def order(self, count: int, epoch: int) -> list[int]:
        if not self.shuffle:
            return list(range(count))
        random = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(epoch,)))
        return random.permutation(count).tolist()

    def plan(self, canvases: Sequence[Size], epoch: int, grouping: Grouping) -> list[list[int]]:
        """The image indices of each batch. Their number is the same in every epoch."""
        order = self.order(len(canvases), epoch)
        if grouping == "never":
            return chunks(order, self.batch_size)
        batches, waiting = [], dict[Size, list[int]]()
        for index in order:
            group = waiting.setdefault(canvases[index], [])
            group.append(index)
            if len(group) == self.batch_size:
                batches.append(waiting.pop(canvases[index]))
        if grouping == "always":
            return batches + list(waiting.values())
        leftovers = [index for canvas in sorted(waiting) for index in waiting[canvas]]
        return batches + chunks(leftovers, self.batch_size)

    def augmented(self, examples: Iterable[Example], epoch: int) -> list[Example]:
        return [augmentation.augmented(one, self.augment, self.seed, epoch) for one in examples]


def chunks(indices: list[int], size: int) -> list[list[int]]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


class SampleLoader:
    """Turns indices into a batch. Holds no pixels, and may be called from several threads."""

    def __init__(
        self,
        samples: "Dataset | Sequence[Sample]",
        rule: ResizeRule,
        schedule: Schedule,
        *,
        with_targets: bool = True,
        weights: np.ndarray | None = None,
    ) -> None:
        if not len(samples):
            raise KdetError("The data set holds no images.")
        self._samples, self._rule, self._schedule, self._weights = samples, rule, schedule, weights
        self.canvases: list[Size] = []
        self.max_objects, self.max_label, most_boxes = 0, -1, 0
        canvas_for = functools.cache(rule.canvas_for)
        for sample in samples:  # one pass, since a Dataset makes each Sample on demand
            self.canvases.append(canvas_for(sample.size))
            most_boxes = max(most_boxes, len(sample.labels))
            self.max_objects = max(self.max_objects, int((~sample.is_crowd).sum()))
            self.max_label = max(self.max_label, int(sample.labels.max(initial=-1)))
        self.slots = slots_for(most_boxes) if with_targets else None

    def load(self, indices: Sequence[int], epoch: int, rows: range | None = None) -> Batch:
        """The batch of these images. Rows outside `rows` are blank: their files are not read."""
        rows = range(len(indices)) if rows is None else rows
        own = self._schedule.augmented((self._example(indices[row]) for row in rows), epoch)
        examples = [
            own[row - rows.start] if row in rows else self._blank(index)
            for row, index in enumerate(indices)
        ]
        return collate(examples, largest([self.canvases[i] for i in indices]), self.slots)

    def _blank(self, index: int) -> Example:
        size = self._rule.resized(self._samples[index].size)
        weight = 1.0 if self._weights is None else float(self._weights[index])
        black = np.broadcast_to(np.float32(0), (*size, 3))
        return Example(black, size, (0, 0, *size), self.canvases[index], index, weight)

    def _example(self, index: int) -> Example:
        sample = self._samples[index]
        image, size = sample.image, sample.size
        if image.shape[:2] != size:
            raise KdetError(
                f"{sample.path or sample.id}: the image is {image.shape[1]}×{image.shape[0]} "
                f"pixels, but its boxes are for {size[1]}×{size[0]}. If the file has changed, "
                "load the data set again."
            )
        scaled = self._rule.resized(size)
        return Example(
            source=image,
            scaled=scaled,
            window=(0, 0, *scaled),
            canvas=self.canvases[index],
            index=index,
            weight=1.0 if self._weights is None else self._weights[index],
            boxes=scale_boxes(sample.boxes, size, scaled),
            labels=sample.labels,
            is_crowd=sample.is_crowd,
        )


def to_tf_dataset(
    dataset: "Dataset",
    *,
    batch_size: int = 2,
    min_size: int = 800,
    max_size: int = 1333,
    canvas: str = "auto",
    shuffle: bool = False,
    augment: Any = None,
    seed: int | None = None,
    bounding_box_format: str = "xyxy",
) -> Any:
    """A `tf.data.Dataset` of `(images, {"boxes", "labels", "is_crowd", "image_sizes"})`.

    Each pass is shuffled and augmented anew. Without `shuffle`, images keep their order.
    """
    box_format = check_box_format(bounding_box_format)
    steps = augmentation.resolve(augment, auto=augmentation.DATASET_DEFAULT)
    # NumPy's global generator is the one that keras.utils.set_random_seed fixes.
    seed = int(np.random.randint(2**31 - 1)) if seed is None else seed
    schedule = Schedule(batch_size, shuffle, steps, seed)
    loader = SampleLoader(dataset, ResizeRule(min_size, max_size, canvas), schedule)

    @functools.lru_cache(maxsize=2)
    def plan(epoch: int) -> list[list[int]]:
        return schedule.plan(loader.canvases, epoch, "mostly" if shuffle else "never")

    def load(epoch: int, step: int) -> Batch:
        batch = loader.load(plan(epoch)[step], epoch)
        sizes = batch["image_sizes"].astype(np.float32)
        return batch | {"boxes": from_xyxy(batch["boxes"], box_format, sizes)}

    sides = loader.canvases[0] if len(set(loader.canvases)) == 1 else (None, None)
    fields = {
        "images": ((None, *sides, 3), "float32"),
        "boxes": ((None, loader.slots, 4), "float32"),
        "labels": ((None, loader.slots), "int32"),
        "is_crowd": ((None, loader.slots), "int32"),
        "image_sizes": BATCH_FIELDS["image_sizes"],
    }
    return tf_data.pipeline(load, len(plan(0)), fields, itertools.count())
