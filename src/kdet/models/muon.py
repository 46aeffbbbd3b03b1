"""The optimizer behind `compile(optimizer="auto")` when the setting `muon` is on."""

import keras
from keras import ops

from kdet.keras_internals import slot_index
from kdet.models.optimizer import ScheduledAdamW
from kdet.ops.indexing import Tensor

_MOMENTUM = 0.9
# A step's root mean square, in learning rates. AdamW's is about the same, so they share a rate.
_STEP_SIZE = 0.4
# Output channels that are treated together. The work grows with it, and more hardly learn faster.
_BLOCK = 64
# An odd polynomial whose fifth iterate takes all of 0.002 to 1 to between 0.68 and 1.2.
_A, _B, _C, _ITERATIONS = 3.4445, -4.775, 2.0315, 5


@keras.saving.register_keras_serializable(package="kdet")
class ScheduledMuon(ScheduledAdamW):
    """Muon (Jordan et al., 2024) for kernels with a multiple of 64 outputs; AdamW for the rest.

    A few directions of a layer's input dominate its gradient. Muon steps about equally far along
    all directions, so new layers learn in far fewer steps. Keras' own works on whole kernels,
    which on a CPU would cost about as much as the gradient.
    """

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        shape = tuple(variable.shape)
        if len(shape) < 2 or shape[-1] % _BLOCK:
            super().update_step(gradient, variable, learning_rate)
            return
        rate, slot = learning_rate * self.share, self.means[slot_index(self, variable)]
        momentum = _MOMENTUM * slot + gradient
        self.assign(slot, momentum)
        blocks = ops.reshape(gradient + _MOMENTUM * momentum, (-1, shape[-1] // _BLOCK, _BLOCK))
        steps = _orthogonal(ops.transpose(blocks, (1, 0, 2)), rate * _STEP_SIZE)
        step = ops.reshape(ops.transpose(steps, (1, 0, 2)), shape)
        self.assign(variable, variable * (1 - rate * self.decay_rate) - step)


def _orthogonal(matrices: Tensor, size: Tensor) -> Tensor:
    """Each of `[N, rows, columns]` with about equal singular values, and entries of about `size`.

    Newton and Schulz's iteration, on the small Gram matrix, so the rows are read only twice.
    """
    gram, identity = ops.einsum("nri,nrj->nij", matrices, matrices), ops.eye(matrices.shape[2])
    total = ops.sum(gram * identity, axis=(1, 2), keepdims=True) + 1e-20
    gram, mix = gram / total, identity * (size * ops.sqrt(max(matrices.shape[1:]) / total))
    for _ in range(_ITERATIONS):
        factor = _A * identity + _B * gram + _C * ops.matmul(gram, gram)
        mix, gram = ops.matmul(mix, factor), ops.matmul(factor, ops.matmul(gram, factor))
    return ops.matmul(matrices, mix)
