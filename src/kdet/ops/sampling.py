"""Choosing the few candidates that a loss looks at."""

from typing import NamedTuple

from keras import ops

from kdet.ops import random
from kdet.ops.indexing import Tensor, at_most, gather


class Chosen(NamedTuple):
    """A fixed number of slots an image."""

    indices: Tensor  # [B, S], into the candidates
    positive: Tensor  # [B, S]
    valid: Tensor  # [B, S]


def balanced_sample(
    positive: Tensor, negative: Tensor, keys: Tensor, *, count: int, positive_fraction: float
) -> Chosen:
    """Draw `count` of `[B, A]` candidates at random, up to `positive_fraction` positive.

    Positives come first, then negatives, then unused slots.
    """
    candidates = ops.shape(positive)[1]
    priority = random.uniform(keys, candidates)

    def draw(eligible: Tensor, most: int) -> tuple[Tensor, Tensor]:
        values, indices = ops.top_k(ops.where(eligible, priority, -1.0), at_most(most, candidates))
        return indices, ops.sum(ops.cast(values >= 0, "int32"), axis=1, keepdims=True)

    positives, positive_count = draw(positive, max(1, int(count * positive_fraction)))
    negatives, negative_count = draw(negative, count)
    slot = ops.arange(count, dtype="int32")[None, :]
    is_positive, valid = slot < positive_count, slot < positive_count + negative_count
    source = ops.where(is_positive, slot, slot - positive_count + ops.shape(positives)[1])
    drawn = ops.concatenate([positives, negatives], axis=1)
    return Chosen(gather(drawn, ops.where(valid, source, 0)), is_positive, valid)
