import numpy as np
import pytest

from kdet import Dataset, load_dataset
from kdet.data.inspection.fingerprints import nearest_earlier
from tests.data.inspection.scenes import photo, recompressed


def unlabelled(images):
    return Dataset.from_samples([(image, [], []) for image in images], classes=["cat"])


def duplicates(report):
    kinds = ("image in two splits", "repeated image")
    return [problem for problem in report.problems if problem.kind in kinds]


def test_copies_are_found_by_content():
    train = unlabelled([photo(0), photo(1), photo(2), photo(0)])
    val = unlabelled([photo(3), photo(2), recompressed(photo(1), (128, 128))])
    assert [(p.kind, p.file, p.message) for p in duplicates(train.check(val=val))] == [
        ("repeated image", "samples[3] (3)", "has the same pixels as samples[0] (0)"),
        (
            "image in two splits",
            "samples[1] (1)",
            "in val, has the same pixels as samples[2] (2) in train",
        ),
        (
            "image in two splits",
            "samples[2] (2)",
            "in val, looks like a copy of samples[1] (1) in train",
        ),
    ]


def test_a_fixed_camera_and_blank_pages_give_no_alarm():
    frames = [photo(0), photo(0)]
    frames[0][20:26, 20:26] = frames[1][90:96, 90:96] = 0
    pages = [np.full((60, 60, 3), grey, np.uint8) for grey in (250, 251)]
    noise = np.random.default_rng(0).integers(120, 130, (2, 90, 90, 3), np.uint8)
    assert not duplicates(unlabelled([*frames, *pages, *noise]).check())


def test_the_search_equals_comparing_all_pairs():
    rng = np.random.default_rng(0)
    scenes = rng.integers(0, 50, (150, 256)) + rng.integers(0, 200, (150, 1))
    values = scenes[rng.integers(150, size=600)] + rng.integers(0, 3, (600, 256))
    found = dict(nearest_earlier([row.astype(np.uint8).tobytes() for row in values]))
    for later in range(1, 600):
        distances = ((values[:later] - values[later]) ** 2).mean(axis=1)
        assert (later in found) == (distances.min() <= 4)
        assert later not in found or distances[found[later]] == distances.min()
    assert len(found) > 400


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bccd/BCCD", "aquarium"])
def test_real_photos_give_no_alarm_and_their_copies_do(real_data, name):
    train, val, test = (load_dataset(real_data / name, s) for s in ("train", "val", "test"))
    assert not duplicates(train.check(val=val, test=test))
    copies = unlabelled([recompressed(sample.image, (256, 256)) for sample in test])
    found = duplicates(test.check(val=copies))
    assert len(found) == len(test)
    assert all(str(s.path) in problem.message for s, problem in zip(test, found, strict=True))
