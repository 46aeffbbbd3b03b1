"""The head that draws a mask in each region (He et al., 2017)."""

import keras
from keras import ops

from kdet.layers.conv_norm import ConvNorm, Shape, feature_shape
from kdet.ops.indexing import Tensor


class MaskHead(keras.layers.Layer):
    """Convolutions, then a transposed one of size and stride 2, written as a matrix product."""

    def __init__(self, channels: int, convs: int, norm_epsilon: float | None) -> None:
        super().__init__(name="mask_head")
        self.channels = channels
        self.convs = [
            ConvNorm(channels, 3, norm_epsilon=norm_epsilon, activation="relu", name=f"conv{n}")
            for n in range(convs)
        ]

    def build(self, input_shape: Shape) -> None:
        for conv in self.convs:
            conv.build(input_shape)
            input_shape = feature_shape(self.channels)
        initializer = keras.initializers.VarianceScaling(2.0)
        self.kernel = self.add_weight(
            (self.channels, 4 * self.channels), initializer, name="kernel"
        )
        self.bias = self.add_weight((self.channels,), "zeros", name="bias")

    def call(self, x: Tensor, present: Tensor = None, training: bool = False) -> Tensor:
        """`[R, size, size, C]` gives `[R, size × size × 4, channels]`: four quarters a cell."""
        cells = x.shape[1] * x.shape[2]
        for conv in self.convs:
            x = conv(x, present=present, training=training)
        x = ops.matmul(ops.reshape(x, (-1, self.channels)), self.kernel)
        x = ops.relu(x + ops.concatenate([self.bias] * 4))
        return ops.reshape(x, (-1, 4 * cells, self.channels))


class MaskPredictor(keras.layers.Layer):
    """A 1×1 convolution with a column a class, of which each region computes only its own."""

    def __init__(self, columns: int, size: int) -> None:
        super().__init__(name="mask_predictor")
        self.columns, self.size = columns, size

    def build(self, input_shape: Shape) -> None:
        small = keras.initializers.RandomNormal(stddev=0.01)
        self.kernel = self.add_weight((input_shape[-1], self.columns), small, name="kernel")
        self.bias = self.add_weight((self.columns,), "zeros", name="bias")

    def call(self, x: Tensor, columns: Tensor) -> Tensor:
        """Float32 logits `[R, 2 × size, 2 × size]` from `MaskHead`'s result and `[R]` columns."""
        which = ops.one_hot(columns, self.columns, dtype=x.dtype)
        kernels = ops.matmul(which, ops.transpose(self.kernel))[:, :, None]
        logits = ops.matmul(x, kernels)[..., 0] + ops.sum(which * self.bias, axis=1, keepdims=True)
        # From row, column, half row, half column to the order of the finer grid.
        logits = ops.transpose(ops.reshape(logits, (-1, self.size, 2, 2)), (0, 2, 1, 3))
        return ops.cast(ops.reshape(logits, (-1, 2 * self.size, 2 * self.size)), "float32")
