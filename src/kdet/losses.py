"""The models' losses, as functions that check their arguments' shapes by name."""

from kdet.models.losses import (
    cross_entropy,
    giou,
    l1,
    losses_by_roi,
    mask_loss,
    roi_losses,
    rpn_losses,
    smooth_l1,
)

__all__ = [
    "cross_entropy",
    "giou",
    "l1",
    "losses_by_roi",
    "mask_loss",
    "roi_losses",
    "rpn_losses",
    "smooth_l1",
]
