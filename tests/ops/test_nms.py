from functools import partial

import numpy as np
import pytest

from kdet.ops.nms import nms
from tests.ops.oracles import KERNELS, iou, random_boxes, run


def greedy(boxes, scores, groups, valid, threshold):
    kept, boxes = [], boxes.tolist()
    for i in np.argsort(-scores, kind="stable"):
        rivals = (j for j in kept if groups[j] == groups[i])
        if valid[i] and all(iou(boxes[i], boxes[j]) <= threshold for j in rivals):
            kept.append(i)
    return kept


@KERNELS
@pytest.mark.parametrize(("total", "count"), [(5, 20), (700, 30), (700, 600)])
def test_equals_greedy_suppression(kernels, total, count):
    rng = np.random.default_rng(total + count)
    boxes, scores = random_boxes(rng, (3, total)), rng.normal(size=(3, total)).astype("f4")
    groups = rng.integers(0, 5, total, dtype="int32")
    valid = rng.random((3, total)) < np.array([[1.0], [0.5], [0.0]])
    indices, filled = run(kernels, partial(nms, iou=0.3, count=count), boxes, scores, groups, valid)
    for image in range(3):
        expected = greedy(boxes[image], scores[image], groups, valid[image], 0.3)[:count]
        assert indices[image][filled[image]].tolist() == expected


@KERNELS
def test_a_suppressed_box_suppresses_nothing(kernels):
    boxes = np.array([[[x, 0, x + 10, 10] for x in range(0, 900, 3)]], "f4")
    arrays = boxes, -np.arange(300, dtype="f4")[None], np.zeros(300, "i4"), np.ones((1, 300), bool)
    indices, filled = run(kernels, partial(nms, iou=0.5, count=300), *arrays)
    assert indices[filled].tolist() == list(range(0, 300, 2))
