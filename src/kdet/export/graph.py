"""The TensorFlow function that every format is made from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from kdet.export.plan import Plan
from kdet.keras_internals import walk_layers
from kdet.ops.indexing import Tensor, Tensors

if TYPE_CHECKING:
    from kdet.models.detector import Detector
    from kdet.models.settings import Limits

_RENAMED = {"confidence": "scores", "num_detections": "counts"}


def detection_function(model: "Detector", plan: Plan, limits: "Limits") -> Any:
    """A `tf.function` with the inputs and outputs of a `Run`. It is traced at its first use."""

    def detect(images: Tensor, image_sizes: Tensor) -> Tensors:
        with _computing_in_float32(model):
            found = model._find({"images": images, "image_sizes": image_sizes}, limits)
        slots = (plan.batch_size, limits.max_detections)
        return {
            _RENAMED.get(name, name): tf.ensure_shape(x, [*slots, *x.shape[2:]][: x.shape.rank])
            for name, x in found.items()
        }

    signature = [
        tf.TensorSpec((plan.batch_size, *plan.canvas, 3), tf.uint8, "images"),
        tf.TensorSpec((plan.batch_size, 2), tf.int32, "image_sizes"),
    ]
    return tf.function(detect, input_signature=signature, autograph=False)


@contextmanager
def _computing_in_float32(model: keras.Model) -> Iterator[None]:
    """Lift a mixed-precision policy, under which the weights are float32 already."""
    layers = [layer for _, layer in walk_layers(model)]
    mixed = [(x, x.dtype_policy) for x in layers if x.compute_dtype != x.variable_dtype]
    try:
        for layer, _ in mixed:
            layer.dtype_policy = "float32"
        yield
    finally:
        for layer, policy in mixed:
            layer.dtype_policy = policy
