import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from kdet.data.resize import ResizeRule, centres, resample, resize
from kdet.errors import KdetError

sizes = st.tuples(st.integers(1, 90), st.integers(1, 90))


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (*size, 3), dtype=np.uint8)


@given(sizes, sizes)
def test_equals_tensorflows_bilinear_resize(old, new):
    result = resize(noise(old), new)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, tf.image.resize(noise(old), new), atol=0.01)


def test_a_mirrored_window_is_that_part_of_the_whole():
    whole = resize(noise((30, 50)), (45, 64))
    part = np.zeros((20, 40, 3), np.float32)
    rows, columns = centres(range(20), -3, 42, 30), centres(range(40), 47, -17, 50)
    resample(noise((30, 50)), rows, columns, part)
    np.testing.assert_allclose(part, whole[3:23, 7:47][:, ::-1], atol=1e-3)


@pytest.mark.parametrize("new", [(700, 933), (301, 400)])
def test_strips_leave_no_seams(new):
    image = noise((480, 640))
    np.testing.assert_allclose(resize(image, new), tf.image.resize(image, new), atol=0.05)


def test_leaves_a_float_source_untouched():
    image = noise((8, 8)).astype(np.float32)
    resize(image, (8, 8))[:] = 0
    resize(image, (5, 11))
    np.testing.assert_array_equal(image, noise((8, 8)))


@pytest.mark.parametrize(
    ("size", "resized"),
    [
        ((480, 640), (800, 1066)),
        ((640, 480), (1066, 800)),
        ((500, 2000), (333, 1333)),
        ((3061, 3242), (799, 847)),  # as torchvision gives it
        ((1, 5000), (1, 1333)),
    ],
)
def test_sizes(size, resized):
    assert ResizeRule(800, 1333).resized(size) == resized


def test_many_sizes_share_few_canvases():
    auto, exact = ResizeRule(800, 1333), ResizeRule(800, 1333, "exact")
    canvases = set()
    for size in np.random.default_rng(0).integers(1, 5000, (3000, 2)):
        spare = np.subtract(exact.canvas_for(size), exact.resized(size))
        assert ((spare >= 0) & (spare < 32)).all()
        assert np.greater_equal(auto.canvas_for(size), exact.canvas_for(size)).all()
        canvases.add(auto.canvas_for(size))
    assert len(canvases) <= 7
    assert {side for canvas in canvases for side in canvas} == {416, 800, 1088, 1344}


def test_fit_pads_with_zeros_at_the_bottom_and_right():
    canvas, size = ResizeRule(40, 100, "exact").fit(np.full((20, 35, 3), 9, np.uint8))
    assert (canvas.shape, size) == ((64, 96, 3), (40, 70))
    assert (canvas[:40, :70] == 9).all() and canvas.sum() == 9 * 40 * 70 * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 10), "min_size"),
        ((10, 20.5), "max_size"),
        ((512, 384), "512 is above max_size=384"),
        ((10, 20, "tight"), "canvas"),
    ],
)
def test_bad_rules(arguments, message):
    with pytest.raises(KdetError, match=message):
        ResizeRule(*arguments)
