"""The feature pyramid (Lin et al., 2017)."""

from collections.abc import Sequence

import keras
from keras import ops

from kdet.layers.conv_norm import ConvNorm, Shape, feature_shape
from kdet.ops.indexing import Tensor


class FeaturePyramid(keras.layers.Layer):
    """Gives every map the same width and the coarser maps' context, and adds one coarser map."""

    def __init__(self, strides: Sequence[int], channels: int, norm_epsilon: float | None) -> None:
        super().__init__(name="pyramid")
        self.strides, self.channels = tuple(strides), channels

        def convs(size: int, role: str) -> list[ConvNorm]:
            return [
                ConvNorm(
                    channels,
                    size,
                    norm_epsilon=norm_epsilon,
                    initializer=keras.initializers.VarianceScaling(1.0, distribution="uniform"),
                    name=f"{role}{level}",
                )
                for level in range(len(strides))
            ]

        self.laterals, self.smoothers = convs(1, "lateral"), convs(3, "smooth")

    def build(self, input_shape: Sequence[Shape]) -> None:
        for lateral, smoother, shape in zip(
            self.laterals, self.smoothers, input_shape, strict=True
        ):
            lateral.build(shape)
            smoother.build(feature_shape(self.channels))

    def call(
        self, maps: Sequence[Tensor], present: Tensor = None, training: bool = False
    ) -> list[Tensor]:
        """One `[B, h, w, C]` map for each of `maps`, and then every second cell of the last."""
        outputs: list[Tensor] = []
        above = None
        for level in reversed(range(len(maps))):
            merged = self.laterals[level](maps[level], present=present, training=training)
            if above is not None:
                merged += _enlarge(above, self.strides[level + 1] // self.strides[level])
            outputs.insert(0, self.smoothers[level](merged, present=present, training=training))
            above = merged
        return [*outputs, outputs[-1][:, ::2, ::2]]


def _enlarge(x: Tensor, factor: int) -> Tensor:
    """Nearest-neighbour upsampling as plain copies: the gradient of `resize` fails under XLA."""
    batch, height, width, channels = ops.shape(x)
    rows = ops.reshape(ops.concatenate([x] * factor, axis=-1), (batch, height, -1))
    enlarged = ops.concatenate([rows] * factor, axis=-1)
    return ops.reshape(enlarged, (batch, height * factor, width * factor, channels))
