"""Small cases whose answers can be worked out by hand."""

import numpy as np

import kdet

CLASSES = ["cat", "dog"]
CAT, DOG = 0, 1


def cell(place, shift=0):
    """One of many 20×20 boxes that are far apart."""
    left, top = 50 * (place % 8) + shift, 50 * (place // 8)
    return [left, top, left + 20, top + 20]


def image(*objects, id="a", **flags):
    """Each object is (box, label)."""
    boxes, labels = zip(*objects, strict=True) if objects else ((), ())
    return kdet.Sample(np.full((200, 400, 3), 128, np.uint8), boxes, labels, id=id, **flags)


def dataset(*samples, classes=CLASSES):
    return kdet.Dataset.from_samples(samples, classes=classes)


def found(*rows, id="a", classes=CLASSES, **more):
    """Each row is (box, label, score)."""
    boxes, labels, scores = zip(*rows, strict=True) if rows else ((), (), ())
    return kdet.Detections(
        id=id, boxes=boxes, labels=labels, scores=scores, classes=classes, **more
    )


def report(objects, rows, **flags):
    """Of one image."""
    return kdet.evaluate([found(*rows)], dataset(image(*objects, **flags)))
