import contextlib
import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from kdet import KdetError
from kdet.evaluation.coco import Truth, score

BOX = [0, 0, 50, 50]
FAR = [100, 100, 150, 150]


def found(boxes=(), labels=(), scores=()):
    return SimpleNamespace(boxes=boxes, labels=labels, scores=scores)


def reference(dataset, results, limit=100, kind="bbox"):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}, **dataset}
        truth.createIndex()
        evaluator = COCOeval(truth, truth.loadRes([dict(row) for row in results]), kind)
        evaluator.params.maxDets = [1, 10, limit]
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return evaluator


def score_json(dataset, results, **options):
    """Scores COCO-style JSON, with boxes and scores in float32 as kdet holds them."""
    categories = sorted(dataset["categories"], key=lambda category: category["id"])
    label_of = {category["id"]: label for label, category in enumerate(categories)}

    def columns(rows):
        boxes = np.array([row["bbox"] for row in rows], float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        return boxes.astype("float32"), [label_of[row["category_id"]] for row in rows]

    truths, detections = [], []
    for image in sorted(image["id"] for image in dataset["images"]):
        rows = [row for row in dataset["annotations"] if row["image_id"] == image]
        crowds, areas = [row["iscrowd"] for row in rows], [row["area"] for row in rows]
        truths.append(Truth(*columns(rows), crowds, areas=areas))
        rows = [row for row in results if row["image_id"] == image]
        detections.append(found(*columns(rows), np.float32([row["score"] for row in rows])))
    return score(truths, detections, [category["name"] for category in categories], **options)


def mean(values):
    return values[values > -1].mean() if (values > -1).any() else -1


def assert_close(ours, theirs):
    ours = [-1 if value is None else value for value in ours]
    np.testing.assert_allclose(ours, theirs, atol=1e-6, rtol=0)


def assert_agrees(scores, evaluator):
    assert_close(scores.figures.values(), evaluator.stats)
    by_class = np.moveaxis(evaluator.eval["precision"][..., 0, -1], 2, 0)
    assert_close([row["AP"] for row in scores.per_class.values()], [mean(p) for p in by_class])
    assert_close([row["AP50"] for row in scores.per_class.values()], [mean(p[0]) for p in by_class])


def random_case(seed, most=25):
    """Whole-pixel boxes and few distinct scores, so that ties and exact thresholds occur."""
    rng = np.random.default_rng(seed)
    images, annotations, results = range(1, rng.integers(2, 5)), [], []
    for image in images:
        for _ in range(rng.integers(image == 1, most)):
            box = np.r_[rng.integers(0, 100, 2), rng.choice([8, 16, 32, 40, 96, 120], 2)]
            row = {"image_id": image, "category_id": int(rng.integers(1, 4))}
            area, crowd = float(box[2] * box[3] * rng.choice([1, 0.5])), int(rng.random() < 0.15)
            own = {"id": len(annotations) + 1, "area": area, "iscrowd": crowd}
            annotations.append({**row, **own, "bbox": box.tolist()})
            for _ in range(rng.integers(not results, 3)):
                moved = (box + rng.integers(-2, 3, 4) * 2).tolist()
                results.append({**row, "bbox": moved, "score": int(rng.integers(1, 9)) / 8})
                if rng.random() < 0.2:
                    results[-1]["category_id"] = int(rng.integers(1, 5))
    dataset = {
        "images": [{"id": image} for image in images],
        "categories": [{"id": number, "name": f"c{number}"} for number in range(1, 5)],
        "annotations": annotations,
    }
    return dataset, results


def test_equals_pycocotools_on_cocos_example(real_data):
    name = "instances_val2014_fakebbox100_results.json"
    dataset, results, expected = (
        json.loads((real_data / "metric" / file).read_text())
        for file in ("instances_val2014_100.json", name, "expected_pycocotools_2.0.11.json")
    )
    scores = score_json(dataset, results)
    assert_close(scores.figures.values(), expected[name]["stats"])
    assert_agrees(scores, reference(dataset, results))


@given(st.integers(0, 2**32 - 1))
def test_equals_pycocotools_on_random_cases(seed):
    case = random_case(seed)
    assert_agrees(score_json(*case), reference(*case))


@pytest.mark.parametrize("limit", [12, 300])
def test_another_limit_gives_the_mean_of_pycocotools_curves(limit):
    case = random_case(3, most=150)
    evaluator = reference(*case, limit)
    figures = list(score_json(*case, max_detections=limit).figures.values())
    assert_close(figures[:1], [mean(evaluator.eval["precision"][..., 0, -1])])
    assert_close(figures[1:8] + figures[9:], np.delete(evaluator.stats, [0, 8]))


@pytest.mark.parametrize(("limit", "recall"), [(5, 0.025), (100, 0.5), (200, 1), (300, 1)])
def test_many_objects_are_not_silently_capped(limit, recall, capfd):
    boxes = [[20 * i, 0, 20 * i + 10, 10] for i in range(200)]
    perfect = found(boxes, [0] * 200, np.linspace(1, 0.1, 200))
    scores = score([Truth(boxes, [0] * 200)], [perfect], ["a"], max_detections=limit)
    assert scores.figures["mAP"] == pytest.approx(recall, abs=0.01)
    assert scores.figures["AR_small"] == recall
    assert scores.figures["AR100"] == min(recall, 0.5)
    assert (f"up to {limit} detections" in str(scores)) == (limit != 100)
    assert ("has 200 objects" in str(scores)) == (limit < 200)
    assert capfd.readouterr() == ("", "")


def test_ground_truth_scores_one_and_absent_kinds_have_no_figure():
    scores = score([Truth([BOX, FAR], [0, 1])], [found([BOX, FAR], [0, 1], [1, 1])], "abc")
    for name, value in scores.figures.items():
        assert value == (None if name.endswith(("small", "large")) else 1)
    assert scores.per_class["a"] == {"AP": 1, "AP50": 1, "objects": 1}
    assert scores.per_class["c"] == {"AP": None, "AP50": None, "objects": 0}


def test_no_detections_score_zero(capfd):
    scores = score([Truth([BOX], [0])], [found()], ["a"])
    assert scores.figures["mAP"] == scores.figures["AR100"] == scores.per_class["a"]["AP"] == 0
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("truths", [[], [Truth([], [])], [Truth([BOX], [0], [True])]])
def test_nothing_to_find_gives_no_figures(truths):
    scores = score(truths, [found([BOX], [0], [0.9])] * len(truths), ["a"])
    assert list(scores.figures.values()) == [None] * 12


@pytest.mark.parametrize(
    ("flag", "extra", "expected"),
    [
        ("is_difficult", [], 1),  # not a miss
        ("is_difficult", [FAR], 1),  # not a false positive
        ("is_difficult", [[100, 100, 110, 110]], 0.5),  # merely inside it: a false positive
        ("is_crowd", [], 1),
        ("is_crowd", [[100, 100, 110, 110], [120, 120, 130, 130]], 1),
    ],
)
def test_crowds_and_difficult_boxes_are_ignored(flag, extra, expected):
    truth = Truth([BOX, FAR], [0, 0], **{flag: [False, True]})
    result = found([BOX, *extra], [0] * (1 + len(extra)), [0.5] + [0.9] * len(extra))
    scores = score([truth], [result], ["a"])
    assert scores.per_class["a"] == {"AP": expected, "AP50": expected, "objects": 1}
    assert scores.figures["mAP_large"] is None


def test_padding_is_left_out():
    padded = [BOX, [np.nan] * 4]
    scores = score([Truth(padded, [0, -1])], [found(padded, [0, -1], [0.5, 1])], ["a"])
    assert scores.per_class["a"] == {"AP": 1, "AP50": 1, "objects": 1}


@pytest.mark.parametrize(
    ("detections", "message"),
    [
        ([], "1 images and detections for 0"),
        ([found([BOX], [3], [1])], "Label 3 in the detections of image 0 .* 2 classes"),
        ([found([BOX], [0], [np.nan])], "`scores` .* NaN"),
        ([found([BOX, BOX], [0], [1])], r"`boxes` .* \[1, 4\].* \[2, 4\]"),
    ],
)
def test_bad_detections_are_named(detections, message):
    with pytest.raises(KdetError, match=message):
        score([Truth([BOX], [0])], detections, ["a", "b"])
