"""What the detector needs of a backbone."""

from collections.abc import Sequence

import keras
import numpy as np

from kdet.keras_internals import walk_layers
from kdet.layers.trainable import PassesOnTrainable

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], "float32") * 255
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], "float32") * 255


class Backbone(PassesOnTrainable, keras.layers.Layer):
    """Turns RGB images in 0..255 into a list of feature maps, finest first.

    It is called as `backbone(images, present=, training=)` and scales its own input.
    """

    strides: Sequence[int]
    channels: Sequence[int]

    def freeze(self, trainable_stages: int) -> None:
        """Fix all BatchNorm layers, and everything but the last `trainable_stages` stages."""
        raise NotImplementedError

    def _freeze_norms(self) -> None:
        for _, layer in walk_layers(self):
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.trainable = False
