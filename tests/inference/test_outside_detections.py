"""Detections that the user makes, or that come from arrays, beside a data set."""

import json

import numpy as np
import pytest
from PIL import Image

import kdet

IMAGE = np.zeros((20, 30, 3), np.uint8)
ONE = {"boxes": [[1, 1, 9, 9]], "labels": [0], "scores": [0.9]}


def data_with(ids):
    samples = [kdet.Sample(IMAGE, ONE["boxes"], [0], id=id, source_id=100 + id) for id in ids]
    return kdet.Dataset.from_samples(samples, classes=["cat"])


def test_arguments_take_their_usual_types():
    found = kdet.Detections(id=7, classes=["cat"], image=IMAGE, **ONE)
    assert (found.id, found.size, found.sample.id) == ("7", (20, 30), "7")
    assert kdet.Detections(id="a", classes=["cat"], size=[20, 30], **ONE).size == (20, 30)
    with pytest.raises(kdet.KdetError, match="list of names"):
        kdet.Detections(id="a", classes={0: "cat"}, **ONE)


def test_arrays_go_by_position_though_the_datas_ids_are_numbers():
    found = [kdet.Detections(id=i, classes=["cat"], image=IMAGE, **ONE) for i in range(3)]
    rows = kdet.Results(found).to_coco(dataset=data_with([0, 2, 1]))
    assert [row["image_id"] for row in rows] == [100, 102, 101]


def test_files_never_go_by_position(tmp_path, caplog):
    Image.fromarray(IMAGE).save(tmp_path / "0.png")
    found = kdet.Detections(id="0", classes=["cat"], image=tmp_path / "0.png", **ONE)
    with pytest.raises(kdet.KdetError, match="no such image"):
        kdet.evaluate([found], data_with([7]))
    (tmp_path / "0.png").unlink()
    assert found._repr_png_() is None and "0.png" in caplog.text


def test_adding_in_place_forgets_a_data_set_that_is_not_everyones():
    found = kdet.Detections(id="0", classes=["cat"], **ONE)
    results = kdet.Results([found], dataset=data_with([0]))
    results += results[:1]
    assert results.dataset is not None
    results += kdet.Results([found], dataset=data_with([0]))
    assert (len(results), results.dataset) == (3, None)


def test_a_numpy_limit_leaves_the_report_plain():
    class Model:
        classes = ("cat",)

        def detect(self, data, **_):
            return [kdet.Detections(id=sample.id, classes=["cat"], **ONE) for sample in data]

    report = kdet.evaluate(Model(), data_with([0]), max_detections=np.int64(50))
    assert json.loads(json.dumps(report.to_dict()))["max_detections"] == 50
