import json

import pytest

from tests.cli.sets import CLASSES


def test_the_saved_model_scores_what_its_epoch_logged(kdet, run, data):
    scores = kdet("evaluate", run / "model.keras", data, "--split", "val", "--json").json
    best = json.loads((run / "history.json").read_text())["best"]
    assert (scores["split"], scores["images"]) == ("val", 2)
    assert scores["mAP50"] == pytest.approx(best["val_mAP50"], abs=1e-4)
    assert [scores["per_class"][name]["objects"] for name in CLASSES] == [2, 2]


def test_the_table_names_each_class_as_written(kdet, run, data, caplog):
    outcome = kdet("evaluate", run, data)
    assert all(name in outcome.out for name in CLASSES)
    assert "Evaluating on the test split" in caplog.text


def test_a_table_with_named_columns(kdet, run, data, tmp_path):
    (tmp_path / "a.csv").write_text("bild,art,bbox\nval0,red,50 20 38 36")
    flags = ["--columns", "image=bild,label=art", "--box-format", "xywh", "--images", data]
    scores = kdet("evaluate", run, tmp_path / "a.csv", *flags, "--json").json
    assert (scores["images"], scores["per_class"]["red"]["objects"]) == (1, 1)


def test_a_folder_that_is_no_run(kdet, data):
    outcome = kdet("evaluate", data, data)
    assert outcome.status == 1
    assert "holds no model.keras" in outcome.err


def test_a_damaged_model_is_named(kdet, data, tmp_path):
    (tmp_path / "model.keras").write_text("not a model")
    outcome = kdet("evaluate", tmp_path, data)
    assert outcome.status == 1
    assert f"{tmp_path / 'model.keras'}" in outcome.err
