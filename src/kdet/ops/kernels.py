"""Chooses between the portable `keras.ops` form of an operation and TensorFlow's own kernel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras

Kernel = Callable[..., Any]

_portable = ContextVar("portable", default=False)
_substitutes: ContextVar[dict[str, Kernel]] = ContextVar("substitutes")


@contextmanager
def portable_kernels() -> Iterator[None]:
    """Use only `keras.ops` inside the block."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


@contextmanager
def substituted_kernels(**kernels: Kernel) -> Iterator[None]:
    """Inside the block an export's own `nms`, `roi_align` or `blend_rows` does that work."""
    token = _substitutes.set(kernels)
    try:
        yield
    finally:
        _substitutes.reset(token)


def substitute_for(name: str) -> Kernel | None:
    """The kernel that `substituted_kernels` was given under this name, if any."""
    return _substitutes.get({}).get(name)


def use_tensorflow_kernels() -> bool:
    """Whether the code being traced will run in TensorFlow's own runtime, which XLA is not."""
    if _portable.get() or keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return tf.executing_eagerly() or tf.__internal__.get_enclosing_xla_context() is None
