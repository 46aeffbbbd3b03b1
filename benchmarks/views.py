"""What tiles, flips, scales and fusion do to the AP on a data set's test split."""

import argparse
import time
from collections.abc import Callable, Sequence

import numpy as np

import kdet
from kdet.evaluation.coco import score

SIDE = 4  # images along each side of a mosaic


def mosaics(data: kdet.Dataset) -> kdet.Dataset:
    """Each 16 images, which must be of one size, as one image."""
    samples = []
    for start in range(0, len(data), SIDE**2):
        parts = list(data[start : start + SIDE**2])
        (height, width), images = parts[0].size, [part.image for part in parts]
        pixels = np.vstack([np.hstack(images[row : row + SIDE]) for row in range(0, SIDE**2, SIDE)])
        corners = [(i % SIDE * width, i // SIDE * height) * 2 for i in range(SIDE**2)]
        boxes = [part.boxes + corner for part, corner in zip(parts, corners, strict=True)]
        samples.append((pixels, np.vstack(boxes), np.hstack([part.labels for part in parts])))
    return kdet.Dataset.from_samples(samples, classes=data.classes)


def row(title: str, data: kdet.Dataset, detect: Callable[[], Sequence[kdet.Detections]]) -> None:
    start = time.perf_counter()
    found = detect()
    seconds, most = time.perf_counter() - start, max(100, *map(len, found))
    figures = score(data, found, data.classes, max_detections=most).figures
    print(
        f"| {title} | {figures['mAP']:.3f} | {figures['mAP50']:.3f} | {seconds:.0f} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("models", nargs="+", help=".keras files; several are also fused")
    parser.add_argument("--split", default="test")
    parser.add_argument("--only", choices=["tiles", "fusion"])
    options = parser.parse_args()
    models = [kdet.load_model(file) for file in options.models]
    model = models[0]
    data = kdet.load_dataset(options.data, options.split, classes=model.classes)
    print("| Detection | AP | AP50 | Seconds |\n|---|---|---|---|")
    model.detect(data[:2])
    if options.only != "fusion":
        singles = data[: len(data) // SIDE**2 * SIDE**2]
        large, size = mosaics(singles), singles[0].size
        row(f"{len(singles)} single images", singles, lambda: model.detect(singles))
        row("Mosaics, whole", large, lambda: model.detect(large))
        for tile in (size, min(size)):
            row(f"Mosaics, `tile={tile}`", large, lambda tile=tile: model.detect(large, tile=tile))
    if options.only != "tiles":
        for views in ({}, {"flip": True}, {"flip": "both"}, {"scales": (0.8, 1, 1.25)}):
            title = ", ".join(f"`{name}={value!r}`" for name, value in views.items()) or "Plain"
            row(title, data, lambda views=views: model.detect(data, **views))
        for number, other in enumerate(models[1:], 2):
            row(f"Model {number}", data, lambda other=other: other.detect(data))
        if len(models) > 1:
            row("Fused", data, lambda: kdet.fuse([one.detect(data) for one in models]))


if __name__ == "__main__":
    main()
