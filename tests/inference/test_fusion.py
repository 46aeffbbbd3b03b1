import numpy as np
import pytest

import kdet


def found(*rows, classes=("cat", "dog"), id="a", **more):
    """Rows of (x1, y1, x2, y2, label, score)."""
    table = np.reshape(rows, (-1, 6))
    fields = {"boxes": table[:, :4], "labels": table[:, 4], "scores": table[:, 5]}
    return [kdet.Detections(id=id, classes=classes, **fields, **more)]


def test_boxes_are_averaged_by_score_and_a_silent_model_lowers_the_score():
    first = found((0, 0, 100, 100, 0, 0.9), (200, 0, 250, 50, 0, 0.8))
    second = found((12, 0, 112, 100, 0, 0.3), (0, 0, 100, 100, 1, 0.2))
    (fused,) = kdet.fuse([first, second])
    np.testing.assert_allclose(fused.boxes, [(3, 0, 103, 100), (200, 0, 250, 50), (0, 0, 100, 100)])
    np.testing.assert_allclose(fused.scores, [0.6, 0.4, 0.1])
    assert fused.names == ["cat", "cat", "dog"]

    (weighted,) = kdet.fuse([first, second], weights=[1, 3])
    np.testing.assert_allclose(weighted.boxes[0], (6, 0, 106, 100))
    np.testing.assert_allclose(weighted.scores, [0.45, 0.2, 0.15])
    assert len(kdet.fuse([first, second], iou=0.9)[0]) == 4


def test_a_model_fused_with_itself_is_unchanged_even_where_its_boxes_overlap():
    crowded = found((0, 0, 100, 100, 0, 0.9), (5, 0, 105, 100, 0, 0.7))
    (fused,) = kdet.fuse([crowded] * 3)
    np.testing.assert_allclose(fused.boxes, crowded[0].boxes)
    np.testing.assert_allclose(fused.scores, crowded[0].scores)


def test_classes_match_by_name_and_only_models_that_know_one_vote_on_it():
    other = found((0, 0, 9, 9, 1, 0.4), (20, 0, 29, 9, 0, 0.7), classes=("fox", "cat"))
    (fused,) = kdet.fuse([found((0, 0, 9, 9, 0, 0.8)), other])
    assert fused.names == ["fox", "cat"]
    np.testing.assert_allclose(fused.scores, [0.7, 0.6])


def test_the_best_members_mask_is_kept():
    masks = np.eye(8, dtype=bool)[None], np.ones((1, 8, 8), bool)
    models = [found((0, 0, 8, 8, 0, s), masks=m) for s, m in zip((0.4, 0.5), masks, strict=True)]
    assert kdet.fuse(models)[0].masks.all()
    assert kdet.fuse([models[0], found()])[0].masks is None
    assert len(kdet.fuse([found(), found()])[0]) == 0


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        (found() + found(), {}, "for each model"),
        ([], {}, "for each model"),
        ([found(), found() * 2], {}, "2 images, and model 1 for 1"),
        ([found(), found(id="b")], {}, "'b' .* same order"),
        ([found(size=(4, 4)), found(size=(4, 5))], {}, "same order"),
        ([found(), found()], {"weights": [1]}, "2 numbers"),
        ([found(), found()], {"weights": [1, 0]}, "above 0"),
        ([found()], {"iou": 55}, "iou must"),
    ],
)
def test_wrong_arguments(results, options, message):
    with pytest.raises(kdet.KdetError, match=message):
        kdet.fuse(results, **options)


def test_a_model_without_names_is_matched_by_position():
    row = (0, 0, 9, 9, 1, 0.5)
    (fused,) = kdet.fuse([found(row, classes=("0", "1")), found(row)])
    assert (fused.names, fused.scores.tolist()) == (["dog"], [0.5])
