"""Faster R-CNN (Ren et al., 2015) with a feature pyramid: its layers and its forward pass."""

from typing import NamedTuple

import keras
from keras import ops

from kdet.layers.backbones.backbone import IMAGENET_MEAN, Backbone
from kdet.layers.box_head import BoxHead, BoxPredictor
from kdet.layers.conv_norm import feature_shape
from kdet.layers.pyramid import FeaturePyramid
from kdet.layers.rpn import RPNHead
from kdet.models.detector import Detector
from kdet.models.losses import losses_by_roi, roi_losses, rpn_losses
from kdet.models.presets import PRESETS
from kdet.models.samplers import Candidates
from kdet.models.selection import Regions, refine, select_detections, select_proposals
from kdet.models.settings import Limits
from kdet.models.targets import ROI_STREAM, classify_rois, roi_targets, sample_anchors
from kdet.ops import random
from kdet.ops.anchors import cell_anchors, grid_anchors
from kdet.ops.feature_table import FeatureTable
from kdet.ops.indexing import Tensor, Tensors, UsedRows, gather
from kdet.ops.matching import Targets
from kdet.ops.roi_align import roi_align


class FirstStage(NamedTuple):
    """What the backbone, the pyramid and the RPN make of a batch."""

    table: FeatureTable
    anchors: Tensor  # [A, 4]
    proposals: Regions
    image_sizes: Tensor  # [B, 2]


@keras.saving.register_keras_serializable(package="kdet")
class FasterRCNN(Detector):
    """A two-stage object detector, built and compiled on construction.

    Start from `FasterRCNN.from_preset`. The constructor gives random weights.

    Args:
        classes: The class names.
        num_classes: Their number, where they have no names.
        backbone: A name, a Keras model with feature outputs, or a `KerasBackbone`.
        seed: Fixes sampling and augmentation. By default `keras.utils.set_random_seed` does.
        **settings: Any setting, such as `min_size`, and Keras' `name` and `dtype`.
    """

    loss_names: tuple[str, ...] = ("rpn_class_loss", "rpn_box_loss", "class_loss", "box_loss")
    _presets = PRESETS

    def _create_layers(self, backbone: Backbone) -> None:
        plan = self.settings.architecture
        channels, head_epsilon = plan.pyramid_channels, plan.head_epsilon
        anchors_per_cell = len(plan.sizes_by_level[0]) * len(plan.anchor_ratios)
        self.backbone = backbone
        self.pyramid = FeaturePyramid(self.backbone.strides, channels, head_epsilon)
        self.rpn = RPNHead(channels, anchors_per_cell, plan.rpn_convs)
        self.box_head = BoxHead(channels, plan.head_convs, plan.head_units, head_epsilon)

        self.backbone.build(feature_shape(3))
        self.pyramid.build([feature_shape(c) for c in self.backbone.channels])
        self.rpn.build([feature_shape(channels)])
        self.box_head.build((None, plan.roi_size, plan.roi_size, channels))

    def _make_class_layers(self, columns: int) -> list[keras.Layer]:
        predictor = BoxPredictor(columns)
        predictor.build((None, self.settings.architecture.head_units[-1]))
        return [predictor]

    def _first_stage(self, batch: Tensors, limits: Limits, training: bool) -> FirstStage:
        images, present = _fill_padding(batch["images"], batch["image_sizes"]), _present(batch)
        maps = self.backbone(images, present=present, training=training)
        maps = self.pyramid(maps, present=present, training=training)
        plan, canvas = self.settings.architecture, ops.shape(images)[1:3]
        anchors = [
            grid_anchors(cell_anchors(sizes, plan.anchor_ratios), ops.shape(level)[1:3], canvas)
            for sizes, level in zip(plan.sizes_by_level, maps, strict=True)
        ]
        proposals = select_proposals(self.rpn(maps), anchors, batch["image_sizes"], limits)
        table = FeatureTable.of(maps)
        return FirstStage(table, ops.concatenate(anchors), proposals, batch["image_sizes"])

    def _second_stage(
        self, table: FeatureTable, regions: Regions, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Logits `[B, R, columns]` and deltas `[B, R, columns, 4]`."""
        size, used = self.settings.architecture.roi_size, UsedRows(regions.valid)
        pooled = roi_align(table, regions.boxes, self.backbone.strides, size, used)
        features = self.box_head(pooled, present=used.take(regions.valid), training=training)
        logits, deltas = map(used.spread, self.box_predictor(features))
        return logits, ops.reshape(deltas, (*ops.shape(logits), 4))

    def _detections(self, stage: FirstStage, limits: Limits) -> Tensors:
        def judge(regions: Regions) -> tuple[Tensor, Tensor, Regions, Tensor]:
            logits, deltas = self._second_stage(stage.table, regions)
            classes = slice(1, 1 + self.num_classes)
            scores = ops.softmax(logits)[:, :, classes]
            return scores, deltas[:, :, classes], regions, stage.image_sizes

        judged = judge(stage.proposals)
        for _ in range(limits.refinements):
            judged = judge(refine(*judged))
        return select_detections(*judged, limits)

    def _sampled_losses(self, stage: FirstStage, batch: Tensors, training: bool) -> Tensors:
        return self._rpn_losses(stage, batch) | self._roi_losses(stage, batch, training)

    def _rpn_losses(self, stage: FirstStage, batch: Tensors) -> Tensors:
        targets, sampling = Targets.of(batch), self.settings.sampling
        anchors, target_deltas = sample_anchors(stage.anchors, targets, batch["keys"], sampling)
        logits, deltas = self.rpn.at_anchors(stage.table, anchors.indices)
        weights = ops.where(anchors.valid, batch["weights"][:, None], 0.0)
        return rpn_losses(logits, deltas, anchors.positive, target_deltas, weights)

    def _roi_losses(self, stage: FirstStage, batch: Tensors, training: bool) -> Tensors:
        targets, sampling, weights = Targets.of(batch), self.settings.sampling, batch["weights"]
        boxes, positive, negative = classify_rois(stage.proposals, targets, batch["keys"], sampling)

        def score_all() -> Tensor:
            outputs = self._second_stage(stage.table, Regions(boxes, positive | negative))
            truth = roi_targets(boxes, positive, targets)
            return sum(losses_by_roi(*outputs, *truth, **self.objective.losses).values())

        keys = random.fold_in(batch["keys"], ROI_STREAM)
        candidates = Candidates(boxes, positive, negative, keys, score_all)
        chosen = self.objective.sampler(candidates, sampling)
        regions = Regions(gather(boxes, chosen.indices), chosen.valid & (weights[:, None] > 0))
        outputs = self._second_stage(stage.table, regions, training)
        truth = roi_targets(regions.boxes, chosen.positive, targets)
        weights = ops.where(regions.valid, weights[:, None], 0.0)
        return roi_losses(*outputs, *truth, weights, **self.objective.losses)


def _present(batch: Tensors) -> Tensor:
    return batch["weights"] > 0 if "weights" in batch else None


def _fill_padding(images: Tensor, image_sizes: Tensor) -> Tensor:
    """Paint all beyond each image's valid area in the colour that normalises to 0."""
    rows, columns = (
        ops.arange(ops.shape(images)[1 + axis], dtype="int32") < image_sizes[:, axis, None]
        for axis in (0, 1)
    )
    inside = rows[:, :, None, None] & columns[:, None, :, None]
    return ops.where(inside, ops.cast(images, "float32"), IMAGENET_MEAN)
