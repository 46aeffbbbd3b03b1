"""Records from TensorFlow's own writer, and TFDS folders from TFDS'. Images are 100 by 80."""

import io
import random
from contextlib import suppress

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from kdet import KdetError, load_dataset
from tests.helpers import tiny_model

RELATIVE_CAT = (0.1, 0.25, 0.5, 0.75)


def encoded(shade=128, box=None, **options):
    """A grey PNG, white inside the xyxy `box`."""
    image, file = Image.new("RGB", (100, 80), (shade,) * 3), io.BytesIO()
    if box:
        image.paste("white", box)
    image.save(file, **{"format": "PNG"} | options)
    return file.getvalue()


def example(objects=((1, "cat"),), box=RELATIVE_CAT, **changes):
    """An Object Detection API example. Keys are changed as `object_area=[...]`; None removes."""
    features = {
        "encoded": [encoded()],
        "filename": ["a.png"],
        "height": [80],
        "width": [100],
        "object/class/label": [number for number, _ in objects if number is not None],
        "object/class/text": [text for _, text in objects if text is not None],
    }
    for corner, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True):
        features[f"object/bbox/{corner}"] = [value] * len(objects)
    for key, values in changes.items():
        for group in ("object", "class", "bbox"):
            key = key.replace(f"{group}_", f"{group}/")
        features[key] = values
    return serialize({f"image/{k}": values for k, values in features.items() if values is not None})


def serialize(features):
    message = tf.train.Example()
    for key, values in features.items():
        feature = message.features.feature[key]
        for value in values:
            if isinstance(value, str | bytes):
                feature.bytes_list.value.append(tf.compat.as_bytes(value))
            else:
                holder = feature.float_list if isinstance(value, float) else feature.int64_list
                holder.value.append(value)
    return message.SerializeToString(deterministic=True)


def write_records(path, *records, compression=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return path


def mutations(data, count):
    """Seeded copies with bytes changed, removed, repeated or cut off."""
    rng = random.Random(0)
    for _ in range(count):
        start = rng.randrange(len(data))
        end = start + rng.choice([1, 1, 1, 4, 30])
        middle = rng.choice([rng.randbytes(end - start)] * 3 + [b"", b"7", data[start:end] * 2])
        yield data[:start] + (middle + data[end:] if rng.random() < 0.9 else b"")


def decode_or_refuse(path, **options):
    """The images, or None after a KdetError. Any other error passes."""
    with suppress(KdetError):
        return [sample.image for sample in load_dataset(path, **options)]


def assert_trains(dataset):
    keras.utils.set_random_seed(0)
    model = tiny_model(classes=dataset.classes)
    losses = model.fit(dataset, batch_size=4, epochs=3, verbose=0).history["loss"]
    assert np.isfinite(losses).all()
    assert losses[-1] < losses[0]
