import pytest

import kdet
from tests.evaluation.cases import CAT, DOG, cell, dataset, found, image


def two_images(first="a", second="b"):
    return dataset(image((cell(0), CAT), id=first), image((cell(1), DOG), id=second))


def mean_ap(detections, data):
    return kdet.evaluate(detections, data).scores.figures["mAP"]


def test_images_match_by_id_and_classes_by_name():
    dog = found((cell(1), 0, 0.9), id="b", classes=["dog"])
    cat = found((cell(0), 2, 0.9), id="a", classes=["dog", "emu", "cat"])
    assert mean_ap([dog, cat], two_images()) == 1


def test_numbered_images_and_classes_match_by_position():
    rows = [(cell(0), CAT, 0.9), (cell(1), DOG, 0.9)]
    numbered = [found(row, id=str(i), classes=["0", "1"]) for i, row in enumerate(rows)]
    result = kdet.evaluate(numbered, two_images())
    assert (result.scores.figures["mAP"], result.classes) == (1, ["cat", "dog"])


def test_numbers_are_ids_if_the_data_has_them_unless_arrays_were_given():
    data, rows = two_images("1", "0"), [(cell(0), CAT, 0.9), (cell(1), DOG, 0.9)]
    assert mean_ap([found(rows[1], id="0"), found(rows[0], id="1")], data) == 1
    of_arrays = [found(row, id=str(i), image=image()) for i, row in enumerate(rows)]
    assert mean_ap(of_arrays, data) == 1


def test_repeated_ids_will_do_in_the_datas_order():
    detections = [found((cell(0), CAT, 0.9)), found((cell(1), DOG, 0.9))]
    assert mean_ap(detections, two_images("a", "a")) == 1


@pytest.mark.parametrize(
    ("detections", "message"),
    [
        ([], "2 of the data's 2 images have no detections"),
        ([found()], "1 of the data's 2 images have no detections: 'b'"),
        ([found(), found(id="c")], "detections for 'c', but the data has no such image"),
        ([found(), found()], "Several of the detections have the id 'a'"),
        ([found(), found(id="b", size=(9, 7))], "'b' is 400×200 pixels.* 7×9"),
        ([found(id=name, classes=["Cat", "dog"]) for name in "ab"], "'cat' for 'Cat'"),
        ([{"boxes": []}], "list of Detections first, but got a dict"),
        ("model.keras", "got a str. Open a saved model with load_model"),
    ],
)
def test_mismatches_are_named(detections, message):
    with pytest.raises(kdet.KdetError, match=message):
        kdet.evaluate(detections, two_images())
