"""Runs a model's steps on NumPy batches, tracing each step once."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import keras
import numpy as np

from kdet.data.feeds import Batch
from kdet.models.settings import Limits


class Runner:
    """Holds the compiled steps of one model."""

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self._functions: dict[Hashable, Callable[..., Any]] = {}
        self._made_for: Hashable = None

    @property
    def compiles_each_shape(self) -> bool:
        """Whether a new shape of batch costs a compilation."""
        return bool(self._model.jit_compile)

    def forget(self) -> None:
        """Drop the compiled steps."""
        self._functions.clear()

    def refresh(self) -> None:
        """Drop the compiled steps if something that they captured has changed."""
        model = self._model
        trainable = tuple(id(variable) for variable in model.trainable_weights)
        state = (
            model.settings,
            (model.class_list.count, model.class_list.hidden),
            model.jit_compile,
            model.run_eagerly,
            id(model.optimizer),
            trainable,
        )
        if state != self._made_for:
            self._made_for = state
            self.forget()

    def train(self, batch: Batch) -> dict[str, float]:
        logs = self._run("train", self._model.train_step, batch)
        return _floats(logs)

    def test(self, batch: Batch) -> tuple[dict[str, float], Batch]:
        logs, found = self._run("test", self._model.test_step, batch)
        return _floats(logs), found

    def predict(self, batch: Batch, limits: Limits) -> Batch:
        images = {name: batch[name] for name in ("images", "image_sizes")}
        step = self._model.predict_step
        if limits != self._model.settings.limits:
            step = partial(step, limits=limits)
        return self._run(limits, step, images)

    def _run(self, key: Hashable, step: Callable[..., Any], batch: Batch) -> Any:
        import tensorflow as tf

        if self._model.run_eagerly:
            outputs = step({name: tf.convert_to_tensor(value) for name, value in batch.items()})
        else:
            if key not in self._functions:
                self._functions[key] = tf.function(
                    lambda batch: step(batch),
                    input_signature=[{name: _open_spec(name, v) for name, v in batch.items()}],
                    jit_compile=bool(self._model.jit_compile),
                    autograph=False,
                )
            outputs = self._functions[key](batch)
        return tf.nest.map_structure(np.asarray, outputs)


def _open_spec(name: str, example: np.ndarray) -> Any:
    """A signature that fits any batch size, canvas and number of boxes."""
    import tensorflow as tf

    shape: list[int | None] = [None] * example.ndim
    if name in ("images", "image_sizes", "boxes"):
        shape[-1] = example.shape[-1]
    return tf.TensorSpec(shape, example.dtype)


def _floats(logs: Batch) -> dict[str, float]:
    return {name: float(value) for name, value in logs.items()}
