from dataclasses import replace

import numpy as np
import pytest

from kdet.data.augmentation import HorizontalFlip, ScaleJitter, augmented, resolve
from kdet.data.examples import Example, collate
from kdet.data.resize import resize
from kdet.errors import KdetError
from tests.data.painted import assert_under_boxes, paint, scene

FLIP, JITTER = HorizontalFlip(), ScaleJitter()


def example_of(image, boxes, labels):
    size = image.shape[:2]
    objects = {"boxes": np.float32(boxes), "labels": np.int32(labels)}
    return Example(
        image, size, (0, 0, *size), size, 0, is_crowd=np.zeros(len(labels), bool), **objects
    )


@pytest.mark.parametrize("steps", [[FLIP], [JITTER], [FLIP, JITTER], [JITTER, FLIP, JITTER, FLIP]])
def test_rectangles_stay_under_their_boxes(steps):
    for seed in range(40):
        result = augmented(example_of(*scene((64, 96), seed)), steps, seed, 0)
        assert len(result.boxes) and result.size[0] <= 64 and result.size[1] <= 96
        assert_under_boxes(result.pixels(), result.boxes, result.labels)


def test_flips_half_and_scales_both_ways():
    example = example_of(*scene((64, 96)))
    results = [augmented(example, [FLIP, JITTER], 0, epoch) for epoch in range(200)]
    assert 80 < sum(result.mirror for result in results) < 120
    factors = [result.scaled[1] / 96 for result in results]
    assert 0.79 < min(factors) < 0.83 and 1.2 < max(factors) < 1.26
    assert len({result.window[:2] for result in results}) > 20


def test_pixels_are_resampled_once():
    image = np.random.default_rng(0).integers(0, 256, (100, 150, 3), dtype=np.uint8)
    example = replace(example_of(*scene((64, 96))), source=image)
    result = augmented(example, [ScaleJitter(0.75, 0.75)], 0, 0)
    np.testing.assert_array_equal(result.pixels(), resize(image, (48, 72)))


def test_a_crop_can_remove_the_last_box():
    example = example_of(paint((64, 64), [[0, 0, 16, 16]]), [[0, 0, 16, 16]], [0])
    kept = []
    for epoch in range(60):
        result = augmented(example, [ScaleJitter(2, 2)], 0, epoch)
        top, left = result.window[:2]
        visible = max(0, 32 - top) * max(0, 32 - left) / 32**2
        labels = collate([result], (64, 64), 16)["labels"]
        assert (labels >= 0).sum() == (visible > 0.3)
        crowd = augmented(
            replace(example, is_crowd=np.ones(1, bool)), [ScaleJitter(2, 2)], 0, epoch
        )
        assert len(crowd.boxes) == (visible > 0)
        kept.append(visible > 0.3)
    assert any(kept) and not all(kept)


def test_resolve():
    assert resolve("auto", auto=["flip"]) == resolve("flip", auto=[]) == [FLIP]
    assert resolve(None, auto=["flip"]) == resolve("auto", auto=[]) == []
    assert resolve(["scale_jitter", FLIP], auto=[]) == [JITTER, FLIP]
    with pytest.raises(KdetError, match=r"'blur'.*flip, scale_jitter"):
        resolve(["blur"], auto=[])
