"""One epoch of BCCD. As a script it prints the AP and AP50 on Keras' current backend."""

import sys
from pathlib import Path

import keras

import kdet

# What this gives on one TensorFlow device, which tests/models/test_real_data.py holds it to.
ONE_DEVICE = (0.251, 0.569)


def one_epoch(data, seed=0):
    keras.utils.set_random_seed(seed)
    train, val = (kdet.load_dataset(data / "bccd", split) for split in ("train", "val"))
    model = kdet.FasterRCNN.from_preset("resnet18_lite", classes=train.classes)
    history = model.fit(train, validation_data=val, verbose=0).history
    scores = history["val_mAP"][0], history["val_mAP50"][0]
    print(*scores)
    return scores


if __name__ == "__main__":
    one_epoch(Path(sys.argv[1]), *map(int, sys.argv[2:]))
