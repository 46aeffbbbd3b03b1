import json

import pytest

from kdet import KdetError
from kdet.cli.recorder import RunRecorder


class ModelThatSavesItsEpoch:
    epoch = 0

    def save(self, path):
        path.write_text(str(self.epoch))


def saved_after_each_epoch(folder, scores):
    recorder, model = RunRecorder(folder, {}), ModelThatSavesItsEpoch()
    recorder.set_model(model)
    saved = []
    for epoch, score in enumerate(scores):
        model.epoch = epoch + 1
        recorder.on_epoch_end(epoch, {"loss": 1.0, "val_mAP": score})
        history = json.loads((folder / "history.json").read_text())
        saved.append(int((folder / "model.keras").read_text()))
        assert (len(history["epochs"]), history["best"]["epoch"]) == (epoch + 1, saved[-1])
    return saved


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.1, 0.4, 0.3, 0.5], [1, 2, 2, 4]),
        ([0.0, 0.0], [1, 2]),
        ([float("nan"), None, 0.2, float("nan")], [1, 2, 3, 3]),
    ],
)
def test_the_best_epoch_so_far_is_always_on_disk(scores, expected, tmp_path):
    assert saved_after_each_epoch(tmp_path, scores) == expected


def test_a_run_that_appeared_meanwhile_is_not_overwritten(tmp_path):
    (tmp_path / "model.keras").write_text("theirs")
    with pytest.raises(KdetError, match="already holds a run"):
        saved_after_each_epoch(tmp_path, [0.5])
    assert (tmp_path / "model.keras").read_text() == "theirs"
