import pytest


@pytest.fixture(scope="module")
def exported(kdet, run, data, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    limits = ("--score-threshold", 0, "--max-detections", 7, "--image-size", "64x90")
    outcome = kdet("export", run, "--out", path, "--data", data, *limits, "--json")
    assert outcome.status == 0, outcome.err
    return path, outcome.json


def test_it_checks_on_val_and_evaluate_agrees(kdet, exported, data):
    path, report = exported
    assert (report["images"], report["canvas"], report["max_detections"]) == (2, [64, 96], 7)
    scores = kdet("evaluate", path, data, "--split", "val", "--json").json
    assert scores["mAP"] == report["mAP"]["after"]


def test_predict_takes_an_export(kdet, exported, data, tmp_path):
    image = next(p for p in sorted(data.rglob("*")) if p.suffix in (".jpg", ".png"))
    (record,) = kdet("predict", exported[0], image, "--out", tmp_path, "--json").json
    assert len(record["scores"]) == 7 and (tmp_path / record["picture"]).is_file()


def test_mistakes(kdet, exported, run, data, tmp_path):
    out = ("--out", tmp_path / "model.onnx")
    for arguments, status, message in (
        (("export", exported[0], *out), 1, "is an export itself"),
        (("export", run, "--out", run), 1, "holds other files"),
        (("export", run, *out, "--split", "val"), 1, "need --data"),
        (("export", run, *out, "--image-size", "big"), 2, "480x640"),
        (("evaluate", exported[0], data, "--batch-size", 2), 1, "fixed batch size"),
    ):
        outcome = kdet(*arguments)
        assert outcome.status == status and message in outcome.err
