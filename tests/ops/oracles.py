"""Slow, plain versions of the operations, and three ways to run the real ones."""

import numpy as np
import pytest
import tensorflow as tf

from kdet.ops.kernels import portable_kernels

KERNELS = pytest.mark.parametrize("kernels", ["tensorflow", "portable", "xla"])


def run(kernels, function, *arrays):
    tensors = [tf.constant(array) for array in arrays]
    if kernels == "portable":
        with portable_kernels():
            outputs = function(*tensors)
    else:
        outputs = tf.function(function, jit_compile=kernels == "xla", autograph=False)(*tensors)
    return tf.nest.map_structure(np.asarray, outputs)


def random_boxes(rng, shape, extent=100, largest=40):
    corners = rng.uniform(0, extent, (*shape, 2))
    return np.concatenate([corners, corners + rng.uniform(1, largest, (*shape, 2))], -1).astype(
        "f4"
    )


def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def shared_area(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return max(width, 0) * max(height, 0)


def iou(a, b):
    return shared_area(a, b) / (area(a) + area(b) - shared_area(a, b))
