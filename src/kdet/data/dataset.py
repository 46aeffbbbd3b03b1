"""A checked set of annotated images."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kdet.data.checks import check_draft, check_late
from kdet.data.class_names import check_class_names, near_misses, quote
from kdet.data.in_memory import read_samples
from kdet.data.issues import Issue, summarise
from kdet.data.sample import Sample
from kdet.data.table import Draft, Table
from kdet.errors import KdetError
from kdet.notices import notify


class Dataset:
    """Annotated images, from `kdet.load_dataset` or `Dataset.from_samples`.

    Only the annotations are held; each `Sample` is made, and its image decoded, on demand.

    Attributes:
        classes: The class names, which labels index.
        class_ids: The annotation file's own id for each class.
        issues: What was repaired or left out, and where.
    """

    def __init__(
        self, table: Table, classes: list[str], class_ids: list[int], issues: list[Issue]
    ) -> None:
        self._table = table
        self.classes = list(classes)
        self.class_ids = list(class_ids)
        self.issues = list(issues)

    @classmethod
    def from_samples(cls, samples: Iterable[Any], *, classes: Sequence[str]) -> "Dataset":
        """Check and wrap `Sample`s, dictionaries of their arguments, or (image, boxes, labels).

        Boxes are xyxy pixels. Labels are indices into `classes`, or names from it.
        """
        names = check_class_names(classes)
        return from_draft(read_samples(samples, names), names, "The list of samples")

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: int) -> Sample:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"There is no image {position} in a data set of {len(self)}.")
        position %= len(self)
        if self._table.images.is_measured[position]:
            return self._table.sample(position)
        table, issues = check_late(self._table, position)
        if not issues:
            self._table.images.is_measured[position] = True
        elif issues[0] not in self.issues:
            self.issues.extend(issues)
            notify(summarise(issues))
        return table.sample(0)

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return (
            f"<Dataset: {len(self)} images, {len(self._table.objects.boxes)} boxes, "
            f"{len(self.issues)} issues; classes {quote(self.classes)}>"
        )

    @property
    def max_objects(self) -> int:
        """The most boxes in one image, not counting crowds."""
        objects = self._table.objects
        return int(np.bincount(objects.owners[~objects.is_crowd], minlength=1).max())

    def split(self, fraction: float, *, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """Hold out a random `fraction` of the images, at least one: `(rest, held_out)`."""
        if not isinstance(fraction, float | np.floating) or not 0 < fraction < 1:
            raise KdetError(f"fraction must be between 0 and 1, such as 0.2, not {fraction!r}.")
        if len(self) < 2:
            raise KdetError("A data set of one image can't be split. Add more images.")
        count = min(max(round(len(self) * fraction), 1), len(self) - 1)
        order = np.random.default_rng(seed).permutation(len(self))
        return self._take(np.sort(order[count:])), self._take(np.sort(order[:count]))

    def with_classes(self, names: Sequence[str]) -> "Dataset":
        """The same images, labelled by name into `names`. Boxes of other classes are left out."""
        names = check_class_names(names)
        if names == self.classes:
            return self
        label_of = {name: label for label, name in enumerate(names)}
        old_labels = self._table.objects.labels
        labels = np.array([label_of.get(name, -1) for name in self.classes], np.int64)[old_labels]
        dropped = [self.classes[label] for label in np.unique(old_labels[labels < 0])]
        _check_overlap(self.classes, names, dropped)
        if dropped:
            notify(
                f"Left out {(labels < 0).sum()} boxes of {quote(dropped)}, "
                f"not among the classes in use ({quote(names)})."
            )
        ids = dict(zip(self.classes, self.class_ids, strict=True))
        unused_ids = itertools.count(max(self.class_ids, default=-1) + 1)
        class_ids = [ids[name] if name in ids else next(unused_ids) for name in names]
        table = self._table.with_objects(labels >= 0, labels=labels)
        return Dataset(table, names, class_ids, self.issues)

    def to_tf_dataset(self, **options: Any) -> Any:
        """A batched `tf.data.Dataset` of `(images, targets)` that `fit()` takes as it is.

        Options: `batch_size`, `min_size`, `max_size`, `canvas`, `shuffle`, `augment`, `seed`
        and `bounding_box_format`.
        """
        from kdet.data.batching import to_tf_dataset

        return to_tf_dataset(self, **options)

    def _take(self, indices: np.ndarray) -> "Dataset":
        return Dataset(self._table.take(indices), self.classes, self.class_ids, self.issues)


def from_draft(draft: Draft, classes: list[str], origin: str) -> Dataset:
    """Check what a reader found, and tell the user once what that changed."""
    table, issues = check_draft(draft, classes, origin)
    if issues:
        notify(summarise(issues))
    return Dataset(table, classes, draft.class_ids or list(range(len(classes))), issues)


def _check_overlap(own: list[str], wanted: list[str], dropped: list[str]) -> None:
    absent = [name for name in wanted if name not in own]
    if misses := near_misses(dropped, absent):
        pairs = ", ".join(f"{a!r} for {b!r}" for a, b in misses)
        raise KdetError(f"The data has {pairs}. Classes are matched by name: spell them alike.")
    if dropped and len(absent) == len(wanted):
        raise KdetError(
            f"None of the data's classes ({quote(own)}) is among those in use ({quote(wanted)}). "
            "Classes are matched by name: check that this is the right data."
        )
