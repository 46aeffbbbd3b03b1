import itertools
import math

import numpy as np
import tensorflow as tf

from kdet.ops.feature_table import FeatureTable
from kdet.ops.roi_align import roi_align, roi_levels
from tests.ops.oracles import KERNELS, area, random_boxes, run

STRIDES, SIZE = (8, 16), 3


def readings(roi, stride, height, width):
    """Each bin's cells and their weights, one sample at a time."""
    x1, y1, x2, y2 = roi / stride
    for row, column, i, j in itertools.product(range(SIZE), range(SIZE), range(2), range(2)):
        y = y1 + (row + (i + 0.5) / 2) * max(y2 - y1, 1) / SIZE
        x = x1 + (column + (j + 0.5) / 2) * max(x2 - x1, 1) / SIZE
        if -1 <= y <= height and -1 <= x <= width:
            y, x = np.clip(y, 0, height - 1), np.clip(x, 0, width - 1)
            for cy, cx in itertools.product(
                {math.floor(y), math.ceil(y)}, {math.floor(x), math.ceil(x)}
            ):
                yield row, column, cy, cx, (1 - abs(y - cy)) * (1 - abs(x - cx)) / 4


@KERNELS
def test_values_and_gradients_equal_the_plain_loop(kernels):
    rng = np.random.default_rng(0)
    maps = [rng.normal(size=(2, 256 // s, 320 // s, 4)).astype("f4") for s in STRIDES]
    rois = random_boxes(rng, (2, 14), extent=250, largest=400) - 30
    rois[0, :3] = [[0, 0, 320, 256], [10, 10, 11, 11], [0, 0, 0, 0]]
    upstream = rng.normal(size=(2, 14, SIZE, SIZE, 4)).astype("f4")

    expected, expected_gradients = np.zeros_like(upstream), [np.zeros_like(m) for m in maps]
    for image, index in np.ndindex(2, 14):
        level = int(area(rois[image, index]) >= 224**2)
        cells = readings(rois[image, index], STRIDES[level], *maps[level].shape[1:3])
        for row, column, y, x, weight in cells:
            expected[image, index, row, column] += weight * maps[level][image, y, x]
            expected_gradients[level][image, y, x] += weight * upstream[image, index, row, column]

    def pool(rois, *maps):
        with tf.GradientTape() as tape:
            tape.watch(maps)
            pooled = tf.reshape(
                roi_align(FeatureTable.of(maps), rois, STRIDES, SIZE), upstream.shape
            )
        return pooled, tape.gradient(pooled, maps, tf.constant(upstream))

    pooled, gradients = run(kernels, pool, rois, *maps)
    np.testing.assert_allclose(pooled, expected, atol=1e-4)
    for gradient, wanted in zip(gradients, expected_gradients, strict=True):
        assert np.abs(wanted).max() > 0
        np.testing.assert_allclose(gradient, wanted, atol=1e-4)


def test_levels_change_at_powers_of_two_times_224():
    rois = tf.constant([[[0, 0, s, s] for s in (0, 111, 112, 223, 224, 448, 5000)]], "float32")
    assert roi_levels(rois, (4, 8, 16, 32)).numpy().tolist() == [[0, 0, 1, 1, 2, 3, 3]]
