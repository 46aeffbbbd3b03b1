import numpy as np
import pytest

from kdet import KdetError
from kdet.data import scenes
from kdet.data.scenes import make_scenes


def test_a_scene_depends_only_on_its_seed_and_index():
    few, more, other = make_scenes(2), make_scenes(3), make_scenes(2, seed=1)
    np.testing.assert_array_equal(few[1].image, more[1].image)
    np.testing.assert_array_equal(few[1].boxes, more[1].boxes)
    assert not any(np.array_equal(a.image, b.image) for a in few for b in other)


@pytest.mark.parametrize(("size", "smallest"), [((192, 256), 20), ((64, 64), 10), ((32, 90), 10)])
def test_objects_are_whole_large_enough_and_of_every_class(size, smallest):
    dataset = make_scenes(40, size=size)
    boxes = np.concatenate([sample.boxes for sample in dataset])
    assert not dataset.issues
    assert all(len(sample.boxes) and sample.image.shape == (*size, 3) for sample in dataset)
    assert boxes.min() >= 0 and (boxes[:, 2:] <= size[::-1]).all()
    assert (boxes[:, 2:] - boxes[:, :2]).min() >= smallest
    assert {label for sample in dataset for label in sample.labels} == {0, 1, 2, 3}


def test_boxes_fit_the_painted_shapes(monkeypatch):
    """On a background that clips to black, whatever is lit is a shape."""
    monkeypatch.setattr(scenes, "_background", lambda rng, size: np.full((*size, 3), -8, "float32"))
    alone = [sample for sample in make_scenes(60, size=(120, 120)) if len(sample.boxes) == 1]
    fill = {
        "circle": (0.75, 0.87),
        "cross": (0.4, 0.6),
        "square": (0.55, 1),
        "triangle": (0.4, 0.6),
    }
    assert len(alone) > 10
    for sample in alone:
        lit = sample.image.any(axis=-1)
        rows, columns = np.nonzero(lit)
        painted = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(painted, sample.boxes[0], atol=1)
        least, most = fill[scenes.CLASSES[sample.labels[0]]]
        assert least <= lit.sum() / sample.areas[0] <= most


def test_impossible_requests_are_refused():
    with pytest.raises(KdetError, match="at least 32 pixels"):
        make_scenes(1, size=(8, 8))
