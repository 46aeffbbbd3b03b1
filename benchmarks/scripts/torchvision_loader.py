"""The peer's side of benchmarks/pipeline.py. Prints the images a second of each case."""

import json
import math
import random
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional


class Photos(Dataset):
    """Pixels stay uint8 and are resized once. Colour is changed where the image is smaller."""

    def __init__(self, files, count, size, canvas, color):
        self.files, self.count, self.size, self.canvas = files, count, size, canvas
        self.color = v2.ColorJitter(0.2, 0.2, 0.2) if color else None
        self.flip, self.sanitize = v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes()

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        file = self.files[index % len(self.files)]
        image = decode_image(file["path"], mode="RGB")
        boxes = tv_tensors.BoundingBoxes(file["boxes"], format="XYXY", canvas_size=image.shape[1:])
        factor = math.exp(random.uniform(math.log(0.8), math.log(1.25)))
        size = [round(side * factor) for side in self.size]
        height, width = map(min, size, self.canvas)
        window = (
            random.randint(0, size[0] - height),
            random.randint(0, size[1] - width),
            height,
            width,
        )
        grows = size[0] > image.shape[1]
        if self.color and grows:
            image = self.color(image)
        image, boxes = (
            functional.crop(functional.resize(one, size, antialias=False), *window)
            for one in (image, boxes)
        )
        if self.color and not grows:
            image = self.color(image)
        target = {"boxes": boxes, "labels": torch.zeros(len(boxes), dtype=torch.int64)}
        return self.sanitize(*self.flip(image, target))


def padded(images, canvas):
    """In the main process, so that workers send a quarter of the bytes."""
    batch = torch.zeros(len(images), 3, *canvas)
    for slot, image in zip(batch, images, strict=True):
        slot[:, : image.shape[1], : image.shape[2]] = image
    return batch


def as_tuples(samples):
    return tuple(zip(*samples, strict=True))


def rate(photos, workers, options):
    loader = DataLoader(
        photos,
        options["batch_size"],
        shuffle=True,
        num_workers=workers,
        collate_fn=as_tuples,
        persistent_workers=workers > 0,
    )
    rates = []
    for _ in range(options["epochs"] + 1):
        start = time.perf_counter()
        count = sum(len(padded(images, photos.canvas)) for images, _ in loader)
        rates.append(count / (time.perf_counter() - start))
    return max(rates[1:])


def main(options):
    threads, best = torch.get_num_threads(), []
    for case in options["cases"]:
        photos, rates = Photos(options["files"], options["images"], **case), []
        for workers in options["workers"]:
            # Beside workers, the main process's own threads would only take their cores.
            torch.set_num_threads(1 if workers else threads)
            rates.append(rate(photos, workers, options))
        best.append(max(rates))
    print(json.dumps(best))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
