"""What each stage is trained on: its samples, and what it should have said about them."""

from typing import NamedTuple

from keras import ops

from kdet.models.selection import ROI_DELTA_WEIGHTS, RPN_DELTA_WEIGHTS, Regions
from kdet.models.settings import Sampling
from kdet.ops import boxes as box_ops
from kdet.ops.indexing import Tensor, gather
from kdet.ops.matching import Targets, classify, closest_objects
from kdet.ops.sampling import Chosen, balanced_sample


class RoISamples(NamedTuple):
    """The regions that the box head trains on, positives first."""

    regions: Regions
    columns: Tensor  # [B, R], 0 for the background and otherwise the label plus 1
    deltas: Tensor  # [B, R, 4]


def sample_anchors(
    anchors: Tensor, targets: Targets, keys: Tensor, sampling: Sampling
) -> tuple[Chosen, Tensor]:
    """Choose among `[A, 4]` anchors, and give the deltas `[B, S, 4]` to their objects."""
    positive, negative = classify(
        anchors[None],
        targets,
        positive_iou=sampling.rpn_positive_iou,
        negative_iou=sampling.rpn_negative_iou,
        keep_best=True,
    )
    chosen = balanced_sample(
        positive,
        negative,
        keys,
        count=sampling.rpn_samples,
        positive_fraction=sampling.rpn_positive_fraction,
    )
    boxes = ops.take(anchors, chosen.indices, axis=0)
    gt_boxes, _ = closest_objects(boxes, targets)
    return chosen, box_ops.encode(gt_boxes, boxes, RPN_DELTA_WEIGHTS)


def sample_rois(
    proposals: Regions, targets: Targets, keys: Tensor, sampling: Sampling
) -> RoISamples:
    """Choose among the proposals and the true boxes, which give positives from the first step."""
    candidates = ops.concatenate([proposals.boxes, targets.boxes], axis=1)
    valid = ops.concatenate([proposals.valid, targets.is_object], axis=1)
    threshold = sampling.roi_positive_iou
    positive, negative = classify(
        candidates, targets, positive_iou=threshold, negative_iou=threshold
    )
    chosen = balanced_sample(
        positive & valid,
        negative & valid,
        keys,
        count=sampling.roi_samples,
        positive_fraction=sampling.roi_positive_fraction,
    )
    boxes = gather(candidates, chosen.indices)
    gt_boxes, gt_labels = closest_objects(boxes, targets)
    return RoISamples(
        Regions(boxes, chosen.valid),
        ops.where(chosen.positive, gt_labels + 1, 0),
        box_ops.encode(gt_boxes, boxes, ROI_DELTA_WEIGHTS),
    )
