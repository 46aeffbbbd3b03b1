import numpy as np
import pytest

from kdet.ops.masks import crop_masks


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_region_sees_its_part_of_the_bitmap_and_nothing_beyond(mirrored):
    bitmap = np.random.default_rng(0).integers(0, 256, (8, 8), dtype="uint8")
    frame = [26, 30, 10, 38] if mirrored else [10, 30, 26, 38]  # cells of 2×1 pixels
    shown = (bitmap[:, ::-1] if mirrored else bitmap) / 255
    region = [18, 28, 34, 36]
    found = crop_masks(bitmap[None, None], np.float32([[frame]]), np.float32([[region]]), 8)
    expected = np.zeros((8, 8))
    expected[2:, :4] = shown[:6, 4:]
    np.testing.assert_allclose(found[0, 0], expected, atol=1e-5)
