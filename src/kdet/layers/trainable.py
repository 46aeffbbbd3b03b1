"""`trainable = True` that always reaches a layer's parts."""

from typing import Any

import keras

from kdet.keras_internals import walk_layers


class PassesOnTrainable:
    """A mixin for layers of which presets freeze some parts.

    On TensorFlow, Keras skips setting an attribute to the value that it has. A partly frozen layer
    is itself trainable, so it would silently stay as it is.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "trainable":
            for layer in (self, *(part for _, part in walk_layers(self))):
                keras.Layer.trainable.fset(layer, value)
        else:
            super().__setattr__(name, value)
