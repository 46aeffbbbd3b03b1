"""One epoch of BCCD. As a script it prints the AP and AP50 on Keras' current backend."""

import sys
from pathlib import Path

import keras

import kdet
from benchmarks.plain_recipe import PLAIN_RECIPE

# The range of AP and of AP50 over four runs on one device: three seeds, one with other rounding.
NOISE = (0.10, 0.16)


def one_epoch(data, seed=0):
    keras.utils.set_random_seed(seed)
    train, val = (kdet.load_dataset(data / "bccd", split) for split in ("train", "val"))
    model = kdet.FasterRCNN.from_preset("resnet18_lite", classes=train.classes, **PLAIN_RECIPE)
    history = model.fit(train, validation_data=val, verbose=0).history
    scores = history["val_mAP"][0], history["val_mAP50"][0]
    print(*scores)
    return scores


def assert_as_on_one_device(scores, data):
    for found, expected, noise in zip(scores, one_epoch(data), NOISE, strict=True):
        assert abs(found - expected) < noise < expected / 2


if __name__ == "__main__":
    one_epoch(Path(sys.argv[1]), *map(int, sys.argv[2:]))
