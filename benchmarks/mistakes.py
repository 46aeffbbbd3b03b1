"""How many labels changed at random in the val split are among the likeliest mistakes."""

import argparse

import numpy as np

import kdet

CHANGED, LOOKED_AT = 20, 30


def with_changed_labels(data: kdet.Dataset, seed: int) -> tuple[kdet.Dataset, list[tuple]]:
    """The data with other classes for some objects, and each one's image position and box."""
    random, samples = np.random.default_rng(seed), list(data)
    objects = [(index, row) for index, s in enumerate(samples) for row in range(len(s.labels))]
    labels, changed = [sample.labels.copy() for sample in samples], []
    for choice in random.choice(len(objects), CHANGED, replace=False):
        index, row = objects[choice]
        labels[index][row] += random.integers(1, len(data.classes))
        changed.append((index, samples[index].boxes[row]))
    relabelled = [
        kdet.Sample(
            sample.source,
            sample.boxes,
            own % len(data.classes),
            id=sample.id,
            is_crowd=sample.is_crowd,
            is_difficult=sample.is_difficult,
        )
        for sample, own in zip(samples, labels, strict=True)
    ]
    return kdet.Dataset.from_samples(relabelled, classes=data.classes), changed


def caught(detections: list[kdet.Detections], data: kdet.Dataset, seed: int) -> int:
    altered, changed = with_changed_labels(data, seed)
    likeliest = kdet.evaluate(detections, altered).mistakes[:LOOKED_AT]
    return sum(
        any(m["index"] == index and np.allclose(m["box"], box, atol=0.01) for m in likeliest)
        for index, box in changed
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    data = kdet.load_dataset(options.data, "val")
    detections = kdet.load_model(options.model).detect(data)
    for seed in range(options.seeds):
        count = caught(detections, data, seed)
        print(f"seed {seed}: {count} of {CHANGED} among the {LOOKED_AT} likeliest")


if __name__ == "__main__":
    main()
