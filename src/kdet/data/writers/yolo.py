"""YOLO: data.yaml, images/train/ and labels/train/."""

from pathlib import Path

import yaml

from kdet.data.class_names import quote
from kdet.data.sample import Sample
from kdet.data.split_names import is_split
from kdet.data.writers.destination import write_file
from kdet.data.writers.plan import Split, count_flags, has_source_ids


def image_folder(split: str) -> str:
    return f"images/{split}" if split else "images"


def losses(splits: list[Split]) -> list[str]:
    notices = [
        f"YOLO has no {word} flag, so the boxes with one ({count}) are ordinary."
        for word in ("crowd", "difficult")
        if (count := count_flags(splits, f"is_{word}"))
    ]
    if has_source_ids(splits):
        notices.append("YOLO has no ids for images or classes, so the source's are not kept.")
    if unusual := [split.name for split in splits if split.name and not is_split(split.name)]:
        notices.append(
            f"Readers of data.yaml know only train, val and test. To use {quote(unusual)}, "
            "rename their keys there."
        )
    return notices


def write(splits: list[Split], root: Path) -> None:
    for split in splits:
        for item in split.items:
            lines = (_line(item.sample, row) for row in range(len(item.sample.boxes)))
            write_file(root / "labels" / split.name / f"{item.stem}.txt", "".join(lines))
    classes = splits[0].classes
    folders = {split.name or "train": image_folder(split.name) for split in splits}
    config = {**folders, "nc": len(classes), "names": dict(enumerate(classes))}
    write_file(root / "data.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False))


def _line(sample: Sample, row: int) -> str:
    height, width = sample.size
    left, top, right, bottom = sample.boxes[row].tolist()
    centre = (left + right) / 2 / width, (top + bottom) / 2 / height
    values = (*centre, (right - left) / width, (bottom - top) / height)
    return f"{sample.labels[row]} {' '.join(f'{value:.8f}' for value in values)}\n"
