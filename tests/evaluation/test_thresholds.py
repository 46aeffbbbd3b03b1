import numpy as np
import pytest

import kdet
from tests.evaluation.cases import CAT, DOG, cell, dataset, found, image, report


@pytest.mark.parametrize("seed", range(8))
def test_no_threshold_has_a_higher_f1(seed):
    """The first ten places hold cats. Scores have one digit, so many are equal."""
    random = np.random.default_rng(seed)
    places = random.permutation(20)[:16]
    scores = (random.integers(1, 8, 16) + 3 * (places < 10)).astype(np.float32) / 10
    rows = [(cell(place), CAT, score) for place, score in zip(places, scores, strict=True)]
    best = report([(cell(place), CAT) for place in range(10)], rows).thresholds["cat"]

    def f1(kept):
        return 2 * (places[kept] < 10).sum() / (kept.sum() + 10)

    kept = scores > best["score"]
    assert (kept == (scores >= best["score"])).all()
    assert best["F1"] == pytest.approx(f1(kept))
    assert best["F1"] == pytest.approx(max(f1(scores >= score) for score in scores))
    assert best["precision"] == pytest.approx((places[kept] < 10).mean())
    assert best["recall"] == pytest.approx((places[kept] < 10).sum() / 10)


def test_the_threshold_has_as_few_digits_as_will_do():
    rows = [(cell(0), CAT, 0.6678), (cell(5), CAT, 0.6669), (cell(1), DOG, 0.4321)]
    best = report([(cell(0), CAT), (cell(1), DOG)], rows).thresholds
    assert (best["cat"]["score"], best["dog"]["score"]) == (0.667, 0.43)


def test_the_worst_images_come_first_and_flawless_ones_not_at_all():
    cats = [(cell(place), CAT) for place in range(3)]
    rows = [(*cat, 0.9) for cat in cats]
    detections = [
        found(*rows, (cell(7), CAT, 0.1), id="flawless"),
        found(*rows[:2], id="one"),
        found(rows[0], (cell(7), CAT, 0.95), id="three"),
    ]
    data = dataset(*(image(*cats, id=each.id) for each in detections))
    assert kdet.evaluate(detections, data).worst_images == [
        {"id": "three", "index": 2, "correct": 1, "false": 1, "missed": 2},
        {"id": "one", "index": 1, "correct": 2, "false": 0, "missed": 1},
    ]
