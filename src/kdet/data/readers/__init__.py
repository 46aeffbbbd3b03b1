"""One module a format. Each has `find(tree) -> Layout | None`, and one line below."""

from collections.abc import Callable

from kdet.data.readers import coco, voc, yolo
from kdet.data.readers.layout import Layout
from kdet.data.tree import Tree

READERS: dict[str, Callable[[Tree], Layout | None]] = {
    "voc": voc.find,
    "coco": coco.find,
    "yolo": yolo.find,
}
