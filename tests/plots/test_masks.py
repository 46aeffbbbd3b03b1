import io

import numpy as np
import pytest
from PIL import Image

from kdet import Detections, Sample
from kdet.plots.colors import class_color


def squares(side, *spans):
    """Masks that span these sixteenths of a black image. The boxes stay out of the way."""
    masks = np.zeros((len(spans), side, side), bool)
    for mask, (start, stop) in zip(masks, np.array(spans) * side // 16, strict=True):
        mask[start:stop, start:stop] = True
    count = len(spans)
    return Detections(
        id="a",
        boxes=[[0, 0, side, side]] * count,
        labels=range(count),
        scores=[0.9, 0.8, 0.1][:count],
        classes=list("abc"),
        image=Sample(np.zeros((side, side, 3), np.uint8)),
        masks=masks,
    )


@pytest.mark.parametrize(("side", "shown"), [(64, 512), (640, 640), (2048, 1024)])
def test_a_mask_is_tinted_and_outlined_at_any_scale(side, shown):
    row = np.asarray(Image.open(io.BytesIO(squares(side, (4, 10))._repr_png_())))[shown // 2]
    start, stop = shown * 4 // 16, shown * 10 // 16
    assert (np.flatnonzero(row[10:-10].any(axis=1)) + 10).tolist() == list(range(start, stop))
    assert tuple(row[start]) == tuple(row[stop - 1]) == class_color(0)
    np.testing.assert_allclose(row[shown // 2], np.array(class_color(0)) * 0.375, atol=1)


def test_the_best_is_on_top_and_the_unsure_is_left_out():
    pixels = np.asarray(squares(640, (4, 10), (4, 12), (13, 15)).draw())
    assert (tuple(pixels[320, 160]), tuple(pixels[320, 479])) == (class_color(0), class_color(1))
    assert not pixels[560, 560].any()


def test_a_blank_mask_draws_nothing():
    assert not np.asarray(squares(640, (4, 4)).draw())[40:-10, 10:-10].any()
