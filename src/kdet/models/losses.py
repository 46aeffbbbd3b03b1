"""The losses of both stages. Each is a sum over the samples, divided by their number.

Under replicas that is the number on all of them, so the replicas' losses add up to the batch's.
"""

from keras import ops

from kdet.ops.indexing import Tensor
from kdet.ops.replicas import replica_sum

_BETA = 1 / 9


def smooth_l1(deltas: Tensor, target_deltas: Tensor) -> Tensor:
    """`[..., 4]` and `[..., 4]` give `[...]`."""
    error = ops.abs(deltas - target_deltas)
    inner = ops.minimum(error, _BETA)
    return ops.sum(inner * inner / (2 * _BETA) + error - inner, axis=-1)


def rpn_losses(
    rpn_logits: Tensor,  # [B, S]
    rpn_deltas: Tensor,  # [B, S, 4]
    positive: Tensor,  # [B, S]
    target_deltas: Tensor,  # [B, S, 4]
    weights: Tensor,  # [B, S], 0 for an unused slot
) -> dict[str, Tensor]:
    """How well the sampled anchors are told from background, and the positive ones refined."""
    is_object = ops.cast(positive, "float32")
    class_losses = ops.softplus(rpn_logits * (1 - 2 * is_object))
    box_losses = ops.where(positive, smooth_l1(rpn_deltas, target_deltas), 0.0)
    return _averages(weights, rpn_class_loss=class_losses, rpn_box_loss=box_losses)


def roi_losses(
    roi_logits: Tensor,  # [B, R, K], column 0 for the background
    roi_deltas: Tensor,  # [B, R, K, 4]
    columns: Tensor,  # [B, R], the true column
    target_deltas: Tensor,  # [B, R, 4]
    weights: Tensor,  # [B, R], 0 for an unused slot
) -> dict[str, Tensor]:
    """How well the sampled regions are classified, and refined for their true class."""
    truth = ops.one_hot(columns, roi_logits.shape[-1], dtype="float32")
    class_losses = -ops.sum(ops.log_softmax(roi_logits) * truth, axis=-1)
    deltas = ops.sum(roi_deltas * truth[..., None], axis=2)
    box_losses = ops.where(columns > 0, smooth_l1(deltas, target_deltas), 0.0)
    return _averages(weights, class_loss=class_losses, box_loss=box_losses)


def _averages(weights: Tensor, **losses: Tensor) -> dict[str, Tensor]:
    count = ops.maximum(replica_sum(ops.sum(ops.cast(weights > 0, "float32"))), 1.0)
    return {name: ops.sum(values * weights) / count for name, values in losses.items()}
