import pickle

import numpy as np
import pytest

from kdet import Dataset, KdetError, Sample
from tests.data.on_disk import CAT, named_boxes

IMAGE = np.zeros((80, 100, 3), np.uint8)
BOX = [10, 20, 50, 60]


def pets(count=10):
    samples = [(IMAGE, [[i, 0, 50, 60]] * (i % 3), [i % 2] * (i % 3)) for i in range(count)]
    return Dataset.from_samples(samples, classes=["cat", "dog"])


@pytest.mark.parametrize(
    "item",
    [
        Sample(IMAGE, [BOX], [0]),
        (IMAGE, [BOX], ["cat"]),
        (IMAGE, {"boxes": [BOX, [-1] * 4], "labels": [0, -1]}),
        {"image": IMAGE, "boxes": np.array([BOX]), "labels": np.array([0.0])},
    ],
)
def test_every_form_of_sample(item):
    dataset = Dataset.from_samples(iter([item]), classes=["cat"])
    assert named_boxes(dataset) == CAT
    sample = dataset[-1]
    assert (sample.id, sample.size, sample.areas.tolist()) == ("0", (80, 100), [1600])
    assert (sample.boxes.dtype, sample.labels.dtype) == (np.float32, np.int32)
    assert not dataset.issues


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ((IMAGE, [BOX], [7]), r"label 7.* 2 classes"),
        ((IMAGE, [BOX], [0, 1]), "`labels`"),
        ((IMAGE, [BOX], [0.5]), "whole numbers"),
        ((IMAGE, [BOX], ["cow"]), "'cow'"),
        ((IMAGE, BOX, [0]), r"\[N, 4\]"),
        ({"image": IMAGE, "bboxes": [BOX]}, "'bboxes'"),
        ((None, [BOX], [0]), "NoneType"),
        (3, "got a int"),
    ],
)
def test_bad_samples_are_named(item, cause):
    with pytest.raises(KdetError, match=r"samples\[1\].*" + cause):
        Dataset.from_samples([(IMAGE, [], []), item], classes=["cat", "dog"])


def test_split_keeps_each_image_once_with_its_boxes():
    whole = pets()
    rest, held_out = whole.split(0.3, seed=1)
    assert (len(rest), len(held_out)) == (7, 3)
    parts = {sample.id: sample.boxes.tolist() for sample in [*rest, *held_out]}
    assert parts == {sample.id: sample.boxes.tolist() for sample in whole}
    ids = [[sample.id for sample in whole.split(0.3, seed=seed)[1]] for seed in (1, 1, 2)]
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize(("count", "fraction"), [(1, 0.5), (5, 0), (5, 20), (5, "a")])
def test_impossible_splits(count, fraction):
    with pytest.raises(KdetError):
        pets(count).split(fraction)


def test_classes_are_matched_by_name(caplog):
    dataset = pets()
    reordered = dataset.with_classes(["cow", "dog", "cat"])
    assert named_boxes(reordered) == named_boxes(dataset)
    assert reordered.class_ids == [2, 1, 0]
    assert not caplog.records
    dogs = dataset.with_classes(["dog"])
    assert named_boxes(dogs) == [pair for pair in named_boxes(dataset) if pair[0] == "dog"]
    assert "5 boxes of 'cat'" in caplog.text


@pytest.mark.parametrize(("names", "cause"), [(["Cat", "dog"], "'cat' for 'Cat'"), (["x"], "None")])
def test_classes_that_cannot_be_meant(names, cause):
    with pytest.raises(KdetError, match=cause):
        pets().with_classes(names)


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (slice(3), [0, 1, 2]),
        (slice(None, None, -4), [9, 5, 1]),
        ([5, -2, 5], [5, 8, 5]),
        ([2], [2]),
        (np.array([2], np.uint8), [2]),
        (range(7, 9), [7, 8]),
        (np.arange(10) % 4 == 1, [1, 5, 9]),
        ([True] + [False] * 9, [0]),
        ([], []),
    ],
)
def test_selections_are_data_sets(index, expected):
    part = pets()[index]
    assert part.classes == ["cat", "dog"]
    assert [(sample.id, sample.boxes.tolist(), sample.labels.tolist()) for sample in part] == [
        (str(i), [[i, 0, 50, 60]] * (i % 3), [i % 2] * (i % 3)) for i in expected
    ]


@pytest.mark.parametrize("index", ["cat", 1.5, None, [0.5], [[1]], [[1], []], (1, 2), [True]])
def test_bad_selections(index):
    with pytest.raises(KdetError, match=r"boolean mask|1 values for 10"):
        pets()[index]


@pytest.mark.parametrize("index", [10, [0, 10], [-11]])
def test_selections_out_of_range(index):
    with pytest.raises(IndexError, match="no image"):
        pets()[index]


def test_images_left_empty_can_be_dropped():
    assert [sample.id for sample in pets().with_classes(["dog"], drop_empty=True)] == list("157")
    assert len(pets().with_classes(["cat", "dog"], drop_empty=True)) == 6


def test_renaming_swaps_and_merges():
    names = ["Cat", "dog", "cat", "pup"]
    dataset = Dataset.from_samples([(IMAGE, [BOX] * 4, names)], classes=names)
    assert dataset.issues
    merged = dataset.rename_classes({"Cat": "cat", "dog": "hound", "pup": "hound"})
    assert (merged.classes, merged.class_ids, merged.issues) == (["cat", "hound"], [2, 1], [])
    assert [name for name, _ in named_boxes(merged)] == ["cat", "hound", "cat", "hound"]
    swapped = dataset.rename_classes({"dog": "pup", "pup": "dog"})
    assert [name for name, _ in named_boxes(swapped)] == ["Cat", "pup", "cat", "dog"]
    assert dataset.classes == names


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ({"Cat": "x"}, "mean 'cat'"),
        ({0: "x"}, "no class 0"),
        ({"cat": None}, "with_"),
        ([], "dict"),
    ],
)
def test_bad_renamings(mapping, cause):
    with pytest.raises(KdetError, match=cause):
        pets().rename_classes(mapping)


def test_max_objects_leaves_crowds_out():
    sample = Sample(IMAGE, [BOX] * 3, [0] * 3, is_crowd=[0, 1, 0])
    assert Dataset.from_samples([sample], classes=["cat"]).max_objects == 2


def test_survives_pickling():
    assert named_boxes(pickle.loads(pickle.dumps(pets()))) == named_boxes(pets())
