"""What every backbone has to pass inside a detector."""

import keras
import numpy as np

import kdet
from tests.helpers import rectangles, tiny_model

FOUR_LEVELS = {"levels": (2, 3, 4, 5), "anchor_sizes": (8, 16, 32, 48, 64)}


def train_a_step(backbone, *, eagerly=True, **overrides):
    """A detector on `backbone`, after a step that must have moved the backbone's first kernel."""
    model = tiny_model(backbone=backbone, seed=0, **overrides)
    model.compile(keras.optimizers.SGD(1e-3), run_eagerly=eagerly)
    kernel = next(v for v in model.backbone.trainable_weights if v.ndim == 4)
    before = kernel.numpy()
    logs = model.train_on_batch(*rectangles(2), return_dict=True)
    assert np.isfinite(logs["loss"])
    assert all(np.isfinite(v.numpy()).all() for v in model.weights)
    assert (kernel.numpy() != before).any()
    return model


def assert_survives_saving(model, folder):
    model.save(folder / "model.keras")
    loaded = kdet.load_model(folder / "model.keras")
    images = rectangles(1, (64, 96))[0].astype("float32")
    for found, expected in zip(loaded.backbone(images), model.backbone(images), strict=True):
        np.testing.assert_array_equal(found, expected)
    assert [v.trainable for v in loaded.weights] == [v.trainable for v in model.weights]
    np.testing.assert_array_equal(loaded(images)["boxes"], model(images)["boxes"])
