"""Chooses between the portable `keras.ops` form of an operation and TensorFlow's own kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import keras

from kdet.ops.substitutes import replaceable

_portable = ContextVar("portable", default=False)


@contextmanager
def portable_kernels() -> Iterator[None]:
    """Use only `keras.ops` inside the block."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def use_tensorflow_kernels() -> bool:
    """Whether the code being traced will run in TensorFlow's own runtime, which XLA is not."""
    if _portable.get() or keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return tf.executing_eagerly() or tf.__internal__.get_enclosing_xla_context() is None


@replaceable
def use_cpu_kernels() -> bool:
    """Whether that runtime will run it on the CPU, where some other forms are faster."""
    if not use_tensorflow_kernels():
        return False
    import tensorflow as tf

    return not tf.config.get_visible_devices("GPU")
