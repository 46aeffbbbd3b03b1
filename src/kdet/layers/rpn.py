"""The head of the region proposal network."""

from collections.abc import Sequence

import keras
from keras import ops

from kdet.layers.conv_norm import ConvNorm, Shape
from kdet.ops.feature_table import FeatureTable
from kdet.ops.indexing import Tensor


class RPNHead(keras.layers.Layer):
    """Scores and refines every anchor, with the same weights on every level."""

    def __init__(self, channels: int, anchors_per_cell: int, depth: int) -> None:
        super().__init__(name="rpn")
        self.anchors_per_cell = anchors_per_cell

        def small() -> keras.Initializer:
            return keras.initializers.RandomNormal(stddev=0.01)

        self.convs = [
            ConvNorm(channels, 3, activation="relu", initializer=small(), name=f"conv{number}")
            for number in range(depth)
        ]
        self.objectness = ConvNorm(anchors_per_cell, 1, initializer=small(), name="objectness")
        self.deltas = ConvNorm(4 * anchors_per_cell, 1, initializer=small(), name="deltas")

    def build(self, input_shape: Sequence[Shape]) -> None:
        for layer in (*self.convs, self.objectness, self.deltas):
            layer.build(input_shape[0])

    def call(self, maps: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """For each level, float32 logits `[B, A]` and deltas `[B, A, 4]`."""
        outputs = []
        for x in maps:
            batch = ops.shape(x)[0]
            for conv in self.convs:
                x = conv(x)
            logits, deltas = self._outputs(x)
            outputs.append((ops.reshape(logits, (batch, -1)), ops.reshape(deltas, (batch, -1, 4))))
        return outputs

    def at_anchors(self, table: FeatureTable, anchors: Tensor) -> tuple[Tensor, Tensor]:
        """What `call` gives for just the `[B, S]` anchors: logits `[B, S]` and deltas `[B, S, 4]`.

        The loss looks at a few hundred anchors, so backpropagating through their patches gives the
        gradient of the dense head for a small part of its arithmetic.
        """
        x, inside = table.patches(anchors // self.anchors_per_cell, len(self.convs))
        for conv in self.convs:
            # Beyond a map's edge the dense head sees zeros, after each convolution too.
            inside = inside[:, 1:-1, 1:-1]
            x = conv(x, pad=False)
            x = x * ops.cast(inside, x.dtype)
        logits, deltas = self._outputs(x)
        shape = (*ops.shape(anchors), self.anchors_per_cell)
        which = ops.one_hot(anchors % self.anchors_per_cell, self.anchors_per_cell, dtype="float32")
        return (
            ops.sum(ops.reshape(logits, shape) * which, axis=2),
            ops.sum(ops.reshape(deltas, (*shape, 4)) * which[..., None], axis=2),
        )

    def _outputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return ops.cast(self.objectness(x), "float32"), ops.cast(self.deltas(x), "float32")
