import pytest

from tests.evaluation.cases import CAT, DOG, cell, report

TWO_CATS = [(cell(0), CAT), (cell(1), CAT)]
FIRST, SECOND = (cell(0), CAT, 0.9), (cell(1), CAT, 0.7)
# Of the 101 recalls, 51 are reached with the first cat and 50 need the second.
SECOND_HALF = 50 / 101


@pytest.mark.parametrize(
    ("kind", "rows", "lost"),
    [
        ("class", [FIRST, (cell(1), DOG, 0.7)], SECOND_HALF),
        ("location", [FIRST, (cell(1, shift=10), CAT, 0.7)], SECOND_HALF),
        ("missed", [FIRST], SECOND_HALF),
        ("duplicate", [FIRST, (cell(0, shift=1), CAT, 0.8), SECOND], SECOND_HALF / 3),
        ("background", [FIRST, (cell(5), CAT, 0.8), SECOND], SECOND_HALF / 3),
        ("both", [FIRST, (cell(0, shift=10), DOG, 0.8), SECOND], 0),
    ],
)
def test_one_error_of_each_kind(kind, rows, lost):
    errors = report(TWO_CATS, rows).errors
    assert errors.pop(kind) == {"AP50_lost": pytest.approx(lost), "count": 1}
    assert all(cost == {"AP50_lost": 0, "count": 0} for cost in errors.values())


def test_the_curve_is_cocos_and_its_mean_is_ap50():
    result = report(TWO_CATS, [FIRST, (cell(5), CAT, 0.8), SECOND])
    assert list(result.curves) == ["cat"]
    assert result.curves["cat"] == pytest.approx([1] * 51 + [2 / 3] * 50)
    assert result.curves["cat"].mean() == pytest.approx(result.scores.per_class["cat"]["AP50"])


def test_confusion_has_labels_down_and_detections_across():
    objects = [*TWO_CATS, (cell(2), CAT), (cell(3), DOG)]
    dogs = [(cell(1), DOG, 0.9), (cell(3), DOG, 0.8), (cell(7), DOG, 0.1)]
    result = report(objects, [(cell(6), CAT, 0.95), FIRST, *dogs])
    assert result.confusion.tolist() == [[1, 1, 1], [0, 1, 0], [1, 0, 0]]


def test_crowds_and_difficult_boxes_are_neither_demanded_nor_punished():
    objects = [([0, 100, 200, 200], CAT), (cell(1), CAT), (cell(2), CAT), (cell(0), CAT)]
    rows = [(cell(16), CAT, 0.99), (cell(17), CAT, 0.98), (cell(1), CAT, 0.97), FIRST]
    result = report(objects, rows, is_crowd=[1, 0, 0, 0], is_difficult=[0, 1, 1, 0])
    assert result.confusion.tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 0]]
    assert result.thresholds["cat"]["F1"] == 1
    assert not any(cost["count"] for cost in result.errors.values())
    assert (result.worst_images, result.mistakes) == ([], [])
