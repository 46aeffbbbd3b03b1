"""Getting the most out of the GPUs, and saying so when a model does not."""

import contextlib
import functools
import os
from collections.abc import Iterator

from kdet.errors import KdetError
from kdet.notices import notify


def prepare_memory() -> bool:
    """Choose how TensorFlow takes memory. False if it had already started to use the GPUs."""
    _pool_cpu_memory()
    return _grow_gpu_memory()


def _grow_gpu_memory() -> bool:
    """Have TensorFlow take GPU memory as needed, and tell whether that could be set on all.

    Taking all of it at once leaves cuBLAS and cuDNN none: "failed to create cublas handle".
    """
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    try:
        for gpu in gpus:
            # A GPU that the user has split up or limited has no such setting.
            if not tf.config.get_logical_device_configuration(gpu):
                tf.config.experimental.set_memory_growth(gpu, True)
    except RuntimeError:  # TensorFlow has started to use them.
        return False
    return True


def _pool_cpu_memory() -> None:
    """Without a GPU, have TensorFlow reuse its tensors' memory, if it has not yet started.

    Otherwise each large tensor gets fresh pages from the system, which takes a fifth of a step.
    """
    import tensorflow as tf

    if not tf.config.list_physical_devices("GPU"):
        os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
        os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**22))  # by default 64 GB


@functools.cache
def prepare_single_device() -> None:
    """For a model made without a strategy; once a process."""
    import tensorflow as tf

    prepare_memory()
    if (gpus := len(tf.config.list_physical_devices("GPU"))) > 1:
        notify(
            f"This model uses 1 of {gpus} GPUs. To use all, make it inside "
            "`with kdet.distribute.auto().scope():`."
        )


@contextlib.contextmanager
def explaining_out_of_memory(shape: tuple[int, ...]) -> Iterator[None]:
    """Turn running out of memory on images of this `shape` into advice."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ == "ResourceExhaustedError" or "RESOURCE_EXHAUSTED" in str(error):
            raise KdetError(
                f"Out of memory on {shape[0]} images of {shape[2]}×{shape[1]} pixels. Lower "
                "batch_size, or the image size (min_size and max_size), or halve the need with "
                "keras.mixed_precision.set_global_policy('mixed_float16')."
            ) from error
        raise


def uses_tensorflow() -> bool:
    import keras

    return keras.backend.backend() == "tensorflow"
