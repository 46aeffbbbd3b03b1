"""The inputs and the measuring that both sides of benchmarks/steps.py share."""

import resource
import sys
import time

import numpy as np


def workload(case):
    """Two images `[2, H, W, 3]` with coloured ellipses, and their boxes, labels and masks."""
    random, (height, width), count = np.random.default_rng(0), case["size"], case["boxes"]
    images = random.integers(60, 190, (2, height, width, 3), dtype="uint8")
    sides = random.uniform(0.06, 0.4, (2, count, 2)) * (width, height)
    corners = random.random((2, count, 2)) * ((width, height) - sides)
    boxes = np.concatenate([corners, corners + sides], axis=2).astype("float32")
    y, x = np.ogrid[:height, :width]
    masks = []
    for image, own in zip(images, boxes, strict=True):
        for x0, y0, x1, y1 in own:
            inside = np.hypot((2 * x - x0 - x1) / (x1 - x0), (2 * y - y0 - y1) / (y1 - y0)) < 1
            image[inside] = random.integers(0, 256, 3)
            masks += [inside] * case["masks"]
    targets = {"boxes": boxes, "labels": random.integers(0, 3, (2, count))}
    if masks:
        targets["masks"] = np.reshape(masks, (2, count, height, width))
    return images, targets


def best_seconds(work, repeats=3):
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def peak_gigabytes():
    """Of the whole process, its libraries included."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
