import pytest

import kdet
from tests.evaluation.cases import CAT, DOG, cell, dataset, found, image, report


def brief(result):
    return [(m["kind"], m["box"], m["labelled"], m["suggested"]) for m in result.mistakes]


def test_each_kind_is_listed_once_and_the_likeliest_first():
    sound = [(cell(place), CAT) for place in range(8, 15)]
    objects = [(cell(0), CAT), (cell(1), CAT), (cell(2), CAT), *sound]
    rows = [
        (cell(0, shift=1), DOG, 0.95),
        (cell(1, shift=10), CAT, 0.9),
        (cell(3), DOG, 0.8),
        (cell(3, shift=1), CAT, 0.7),
        *((*cat, 0.9) for cat in sound),
    ]
    result = report(objects, rows)
    assert brief(result) == [
        ("wrong class", cell(0), "cat", "dog"),
        ("missing label", cell(3), None, "dog"),
        ("misplaced box", cell(1), "cat", "cat"),
        ("spurious box", cell(2), "cat", None),
    ]
    likelihoods = [0.95 / (0.95 + 0.05), 0.8, 0.9 * (1 - 1 / 3), 0.7 / 2]
    assert [m["likelihood"] for m in result.mistakes] == pytest.approx(likelihoods)
    assert result.mistakes[2]["suggested_box"] == cell(1, shift=10)


@pytest.mark.parametrize(
    ("objects", "rows"),
    [
        ([(cell(0), CAT)], [(cell(0), CAT, 0.9), (cell(0), DOG, 0.6)]),
        ([(cell(0), CAT)], [(cell(0), CAT, 0.9), (cell(0, shift=2), CAT, 0.8)]),
        ([(cell(0), CAT), (cell(0), DOG)], [(cell(0), DOG, 0.9), (cell(0), CAT, 0.3)]),
        ([([0, 0, 90, 90], CAT)], [([0, 0, 90, 90], CAT, 0.9), (cell(9), CAT, 0.9)]),
        ([(cell(0), CAT)], []),
    ],
    ids=["second guess", "duplicate", "two labels on one box", "a part", "a blind model"],
)
def test_the_models_own_errors_are_no_mistakes(objects, rows):
    assert brief(report(objects, rows)) == []


def test_a_class_that_the_data_does_not_label_is_never_suggested():
    rows = [(cell(0), CAT, 0.9), (cell(1), DOG, 0.9), (cell(2), CAT, 0.8)]
    data = dataset(image(id="empty"), image((cell(0), CAT)), classes=["cat"])
    result = kdet.evaluate([found(id="empty"), found(*rows)], data)
    assert brief(result) == [("missing label", cell(2), None, "cat")]
    assert (result.mistakes[0]["id"], result.mistakes[0]["index"]) == ("a", 1)
