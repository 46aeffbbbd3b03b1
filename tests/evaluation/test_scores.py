import json
from types import SimpleNamespace

from kdet.evaluation.coco import Truth, score


def example(classes=("cat", "dog")):
    found = SimpleNamespace(boxes=[[0, 0, 50, 31]], labels=[0], scores=[0.9])  # IoU 0.62
    return score([Truth([[0, 0, 50, 50]], [0])], [found], classes)


def test_table():
    assert str(example()).splitlines() == [
        "mAP    0.300    mAP_small     n/a    AR1    0.300    AR_small     n/a",
        "mAP50  1.000    mAP_medium  0.300    AR10   0.300    AR_medium  0.300",
        "mAP75  0.000    mAP_large     n/a    AR100  0.300    AR_large     n/a",
        "",
        "class  objects     AP   AP50",
        "cat          1  0.300  1.000",
        "dog          0    n/a    n/a",
    ]


def test_wide_and_control_characters_keep_the_columns():
    assert str(example(["猫", "a\nb"])).splitlines()[-2:] == [
        "猫           1  0.300  1.000",
        "a b          0    n/a    n/a",
    ]


def test_to_dict_is_strict_json():
    data = json.loads(json.dumps(example().to_dict(), allow_nan=False))
    assert (data["mAP"], data["mAP_small"], data["max_detections"]) == (0.3, None, 100)
    assert data["per_class"]["cat"] == {"AP": 0.3, "AP50": 1, "objects": 1}
