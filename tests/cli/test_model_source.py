from pathlib import Path
from types import SimpleNamespace

import pytest

import kdet as package
from kdet.cli.model_source import find_trained

PRESET = "resnet50_fpn_coco"


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_coco_preset_stands_for_a_model(command, kdet, data, tmp_path, monkeypatch):
    def from_preset(name, *, weights):
        raise package.KdetError(f"asked for {name} from {weights}")

    monkeypatch.setitem(vars(package), "FasterRCNN", SimpleNamespace(from_preset=from_preset))
    rest = [data] if command == "evaluate" else [data / "JPEGImages", "--out", tmp_path]
    outcome = kdet(command, PRESET, *rest, "--weights", tmp_path)
    assert f"asked for {PRESET} from {tmp_path}" in outcome.err


def test_a_run_named_after_its_preset_is_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(PRESET).mkdir()
    Path(PRESET, "model.keras").touch()
    assert find_trained(Path(PRESET), None).source == Path(PRESET, "model.keras")


@pytest.mark.parametrize(
    ("model", "weights", "message"),
    [
        ("resnet18_lite", None, f"until it is trained.*{PRESET}"),
        (PRESET, Path("missing.pth"), "missing.pth does not exist"),
        (__file__, Path(), "--weights is for a preset"),
    ],
)
def test_mistakes(model, weights, message):
    with pytest.raises(package.KdetError, match=message):
        find_trained(Path(model), weights)
