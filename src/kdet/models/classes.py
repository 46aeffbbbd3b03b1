"""A model's classes, which may have names or only a number."""

from collections.abc import Sequence
from dataclasses import dataclass

from kdet.data.class_names import check_class_names
from kdet.data.dataset import Dataset
from kdet.errors import KdetError
from kdet.models.settings import checked


@dataclass(frozen=True)
class ClassList:
    """`count` classes, and their `names` if they have any."""

    count: int
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, classes: Sequence[str] | None, num_classes: int | None) -> "ClassList":
        """From a user's arguments."""
        if classes is None:
            if num_classes is None:
                raise KdetError("Say what to detect: classes=dataset.classes, or num_classes=N.")
            return cls(checked("num_classes", num_classes, 1))
        names = tuple(check_class_names(classes))
        if num_classes not in (None, len(names)):
            raise KdetError(
                f"classes has {len(names)} names but num_classes is {num_classes}. "
                "Give only the names; the background is not a class."
            )
        return cls(len(names), names)

    @property
    def labels(self) -> list[str]:
        """What to call each class: its name, or else its number."""
        return list(self.names or map(str, range(self.count)))

    def relabel(self, dataset: Dataset) -> Dataset:
        """`dataset` with labels that index these classes."""
        if self.names is not None:
            return dataset.with_classes(self.names)
        if len(dataset.classes) != self.count:
            raise KdetError(
                f"The data has {len(dataset.classes)} classes and the model has {self.count}, with "
                "no names to match them by. Make the model with classes=dataset.classes."
            )
        return dataset
