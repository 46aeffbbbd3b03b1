import keras
import numpy as np
import pytest

import kdet
from tests.helpers import rectangles, tiny_model


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("name", ["model.keras", "model.weights.h5"])
def test_weights_and_a_fitting_optimizer_come_back(model, tmp_path, name):
    def state():
        return [v.numpy() for v in [*model.weights, *model.optimizer.variables]]

    saved = state()
    (model.save if name.endswith(".keras") else model.save_weights)(tmp_path / name)
    model.train_on_batch(*rectangles(2))
    model.load_weights(tmp_path / name)
    assert same(state(), saved)

    other = tiny_model()
    other.compile(keras.optimizers.Adam(0.125))
    other.optimizer.build(other.trainable_weights)
    other.load_weights(tmp_path / name)
    assert same(other.get_weights(), model.get_weights())
    assert float(other.optimizer.learning_rate) == 0.125


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda other: other.compile("sgd"), "its optimizer is 'auto' and the model's is 'SGD'"),
        (lambda other: other.set_classes(["green", "red"]), "its classes, or their order"),
        (lambda other: other.backbone.freeze(0), "it was trained with other frozen layers"),
    ],
)
def test_optimizer_state_that_does_not_fit_is_named(tmp_path, caplog, change, cause):
    source, other = tiny_model(), tiny_model()
    change(other)
    source.save_weights(tmp_path / "new.weights.h5")
    source.optimizer.build(source.trainable_weights)
    source.save_weights(tmp_path / "used.weights.h5")
    other.load_weights(tmp_path / "used.weights.h5")  # its optimizer has no state to replace yet
    other.optimizer.build(other.trainable_weights)
    other.load_weights(tmp_path / "new.weights.h5")
    assert "optimizer" not in caplog.text.replace(str(tmp_path), "")
    other.load_weights(tmp_path / "used.weights.h5")
    assert f"without its optimizer's state: {cause}" in caplog.text


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"head_units": (8,)}, r"box_head/dense0.*\[\[144, 8\], \[8\]\].*\[\[144, 32\], \[32\]\]"),
        ({"rpn_convs": 2}, "has a layer rpn/conv1/conv, which the model lacks"),
        ({"levels": (3,), "anchor_sizes": (16, 32)}, "has no layer backbone/stage3_block0"),
    ],
)
def test_another_architecture_changes_nothing(model, tmp_path, other, message):
    before = model.get_weights()
    tiny_model(classes=["x"], **other).save(tmp_path / "other.keras")
    with pytest.raises(kdet.KdetError, match=message):
        model.load_weights(tmp_path / "other.keras")
    assert same(model.get_weights(), before) and model.classes == ["red", "green"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:50_000] + bytes(b ^ 1 for b in data[50_000:50_100]) + data[50_100:],
        lambda data: b"<!DOCTYPE html><html>Not found</html>",
    ],
)
def test_a_damaged_file_is_explained_by_every_route(model, tmp_path, damage):
    path = tmp_path / "model.keras"
    model.save(path)
    path.write_bytes(damage(path.read_bytes()))
    for load in (model.load_weights, kdet.load_model, kdet.FasterRCNN.from_preset):
        with pytest.raises(kdet.KdetError, match=r"model\.keras"):
            load(path)


def test_another_kind_of_keras_model(model, tmp_path):
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save(tmp_path / "dense.keras")
    for load in (model.load_weights, kdet.load_model):
        with pytest.raises(kdet.KdetError, match=r"not (a )?kdet"):
            load(tmp_path / "dense.keras")


def test_an_unregistered_layer_in_a_backbone_is_named(tmp_path):
    class Homemade(keras.layers.Conv2D):
        pass

    images = keras.Input((None, None, 3))
    fine = Homemade(4, 8, 8)(images)
    network = keras.Model(images, [fine, keras.layers.Conv2D(4, 2, 2)(fine)])
    tiny_model(backbone=kdet.KerasBackbone(network, scaling="torch")).save(tmp_path / "own.keras")
    for load in (kdet.load_model, kdet.FasterRCNN.from_preset):
        with pytest.raises(kdet.KdetError, match=r"uses Homemade.*register_keras_serializable"):
            load(tmp_path / "own.keras")
