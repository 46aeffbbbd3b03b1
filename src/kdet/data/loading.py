"""From a path to a Dataset: telling the format, and choosing the split."""

import os
from collections.abc import Sequence
from pathlib import Path

from kdet.data.class_names import check_class_names, quote
from kdet.data.dataset import Dataset, from_draft
from kdet.data.readers import READERS
from kdet.data.readers.layout import Layout
from kdet.data.split_names import canonical, in_order
from kdet.data.tree import Tree
from kdet.errors import KdetError
from kdet.files import PathLike
from kdet.notices import notify

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")


def load_dataset(
    path: PathLike,
    split: str | None = None,
    *,
    format: str | None = None,
    classes: Sequence[str] | None = None,
    images: PathLike | None = None,
) -> Dataset:
    """Read and check annotated images where they lie.

    Args:
        path: The data set's folder, or its JSON or YAML file.
        split: Such as "train" or "val". Needed if the set has several.
        format: "voc", "coco" or "yolo". Detected if not given.
        classes: The class list to use. Labels are matched by name, and boxes of other classes
            are left out. For files that hold only numbers, it gives the numbers their names.
        images: The image folder, if it is not near the annotations.
    """
    wanted = None if classes is None else check_class_names(classes)
    folder = None if images is None else _existing(images, "image folder")
    layout = _find(path, format)
    draft = layout.read(_choose_split(layout, split, path), folder)
    names = draft.classes if draft.has_names else wanted or draft.classes
    if not draft.has_names and not wanted:
        notify(f"{path} names no classes, so they are {quote(names)}. Name them with classes=.")
    origin = f"The {split} split of {path}" if split else str(path)
    dataset = from_draft(draft, names, origin)
    if not (wanted or names):
        raise KdetError(f"{path} has no objects, so no classes. Label some, or give classes=.")
    return dataset.with_classes(wanted) if wanted else dataset


def list_splits(path: PathLike, *, format: str | None = None) -> list[str]:
    """The splits to choose from, as "train", "val", "test", ...; none for a set in one part."""
    splits = _find(path, format).splits
    return in_order(splits) if len(splits) > 1 else []


def _existing(path: PathLike, what: str) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise KdetError(f"The {what} must be a path, not {path!r}.")
    # Absolute, so that images are still found after a change of directory; links stay links.
    full = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
    if not os.path.exists(full):  # noqa: PTH110
        raise KdetError(f"The {what} {path} does not exist. Check the path.")
    return full


def _find(path: PathLike, format: str | None) -> Layout:
    tree = Tree(_existing(path, "data set"))
    names = list(READERS) if format is None else [str(format).lower()]
    if names[0] not in READERS:
        raise KdetError(f"There is no format {format!r}. Choose from {quote(READERS)}.")
    found = {name: layout for name in names if (layout := READERS[name](tree))}
    if len(found) > 1:
        seen = ", ".join(f"{name} ({layout.where})" for name, layout in found.items())
        raise KdetError(f"{path} holds several formats: {seen}. Choose with format= (--format).")
    if not found:
        is_packed = tree.file and tree.file.suffix.lower() in _ARCHIVES
        fix = "Unpack it first" if is_packed else "Name the folder with the images and annotations"
        raise KdetError(f"Found no annotations in {path} (looked for {', '.join(names)}). {fix}.")
    return next(iter(found.values()))


def _choose_split(layout: Layout, split: str | None, path: PathLike) -> str:
    splits = in_order(layout.splits)
    if split is None:
        if len(splits) > 1:
            raise KdetError(f"{path} has the splits {quote(splits)}. Choose one with split=.")
        return splits[0]
    for name in (split, canonical(str(split))):
        if name in splits:
            return name
    if splits == [""]:
        raise KdetError(
            f"{path} has no splits, so no {split!r}. Load it without one; "
            "dataset.split(0.2) then holds some images out."
        )
    raise KdetError(f"{path} has no split {split!r}, only {quote(splits)}.")
