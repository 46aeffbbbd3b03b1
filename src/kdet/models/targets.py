"""What each stage is trained on: its samples, and what it should have said about them."""

from keras import ops

from kdet.models.selection import ROI_DELTA_WEIGHTS, RPN_DELTA_WEIGHTS, Regions
from kdet.models.settings import Sampling
from kdet.ops import boxes as box_ops
from kdet.ops import random
from kdet.ops.indexing import Tensor, Tensors, gather
from kdet.ops.masks import crop_masks
from kdet.ops.matching import Targets, classify, closest, closest_objects
from kdet.ops.sampling import Chosen, balanced_sample

# Folded into an image's key, so that regions and anchors get unrelated random numbers.
ROI_STREAM, JITTER_STREAM = 1, 2
_JITTER = 0.25  # of a box's side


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


def classify_rois(
    proposals: Regions, targets: Targets, keys: Tensor, sampling: Sampling
) -> tuple[Tensor, Tensor, Tensor]:
    """The candidates `[B, R, 4]`, and which are positive and negative.

    The true boxes join the proposals, and give positives from the first step.
    """
    true = _with_jitters(targets, keys, sampling.roi_jitters)
    boxes, valid = (ops.concatenate(pair, axis=1) for pair in zip(proposals, true, strict=True))
    threshold = sampling.roi_positive_iou
    positive, negative = classify(boxes, targets, positive_iou=threshold, negative_iou=threshold)
    return boxes, positive & valid, negative & valid


def _with_jitters(targets: Targets, keys: Tensor, count: int) -> Regions:
    """Each true box, followed by `count` copies whose edges have moved at random."""
    if not count:
        return Regions(targets.boxes, targets.is_object)
    batch, slots = ops.shape(targets.labels)
    noise = random.uniform(random.fold_in(keys, JITTER_STREAM), slots * count * 4)
    boxes = targets.boxes[:, :, None]
    reach = _JITTER * ops.concatenate([box_ops.sides(boxes)] * 2, axis=-1)
    moved = boxes + (2 * ops.reshape(noise, (batch, slots, count, 4)) - 1) * reach
    boxes = ops.reshape(ops.concatenate([boxes, moved], axis=2), (batch, -1, 4))
    valid = ops.stack([targets.is_object] * (count + 1), axis=2)
    return Regions(boxes, ops.reshape(valid, (batch, -1)))


def roi_targets(boxes: Tensor, positive: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """The true columns `[B, R]`, with 0 for the background, and deltas `[B, R, 4]`."""
    gt_boxes, gt_labels = closest_objects(boxes, targets)
    return ops.where(positive, gt_labels + 1, 0), box_ops.encode(gt_boxes, boxes, ROI_DELTA_WEIGHTS)


def sample_masks(
    proposals: Regions, batch: Tensors, sampling: Sampling, size: int
) -> tuple[Regions, Tensor, Tensor]:
    """Random positive regions, their columns `[B, R]` and true masks `[B, R, size, size]`.

    They are drawn apart from the box head's, whose sampler may choose few positives.
    """
    targets = Targets.of(batch)
    boxes, positive, _ = classify_rois(proposals, targets, batch["keys"], sampling)
    count = max(1, int(sampling.roi_samples * sampling.roi_positive_fraction))
    keys, none = random.fold_in(batch["keys"], ROI_STREAM), ops.zeros_like(positive)
    chosen = balanced_sample(positive, none, keys, count=count, positive_fraction=1.0)
    boxes = gather(boxes, chosen.indices)
    rows = closest(boxes, targets)
    frames = gather(batch["mask_frames"], rows)
    has_mask = ops.abs(box_ops.area(frames)) > 0
    regions = Regions(boxes, chosen.valid & has_mask & (batch["weights"][:, None] > 0))
    masks = crop_masks(gather(batch["masks"], rows), frames, boxes, size)
    return regions, gather(targets.labels, rows) + 1, masks
