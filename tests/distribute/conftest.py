import functools
import os

import pytest


@pytest.fixture(scope="session")
def mirrored():
    """Makes a strategy over some logical CPUs, which a process must set up before all else."""
    if not os.environ.get("KDET_LOGICAL_CPUS"):
        pytest.skip("Needs a process of its own, with KDET_LOGICAL_CPUS=4, as make test gives it")
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 4)

    @functools.cache
    def make(count):
        # TensorFlow's default, collective ops, allows one strategy a process.
        reduction = None if count == 3 else tf.distribute.ReductionToOneDevice()
        return tf.distribute.MirroredStrategy([f"CPU:{n}" for n in range(count)], reduction)

    return make
