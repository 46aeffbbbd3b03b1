"""One module or package a format. Each has `find(tree) -> Layout | None`, and one line below."""

from collections.abc import Callable

from kdet.data.readers import (
    coco,
    cvat,
    darknet,
    labelme,
    mask_folders,
    tables,
    tfds,
    tfrecord,
    voc,
    yolo,
)
from kdet.data.readers.layout import Layout
from kdet.data.tree import Tree

READERS: dict[str, Callable[[Tree], Layout | None]] = {
    "voc": voc.find,
    "coco": coco.find,
    "yolo": yolo.find,
    "darknet": darknet.find,
    "cvat": cvat.find,
    "labelme": labelme.find,
    "csv": tables.find,
    "tfrecord": tfrecord.find,
    "tfds": tfds.find,
    "masks": mask_folders.find,
}

# Where both are found, the first gives way: it is a part of the other, or a by-product.
GIVES_WAY_TO = {
    "csv": set(READERS) - {"csv", "masks"},
    "masks": set(READERS) - {"masks"},
    "coco": {"tfds"},
    "voc": {"tfds"},
    "tfrecord": {"tfds"},
    "yolo": {"darknet"},
}
