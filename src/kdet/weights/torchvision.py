"""The names that torchvision's detectors give to their tensors."""

import re
from collections.abc import Iterator, Mapping

import keras

from kdet.errors import KdetError
from kdet.weights.backbone_names import backbone_links
from kdet.weights.torch_layout import Link, StateDict, conv_links, dense_links

_CLASS_BIAS = "roi_heads.box_predictor.cls_score.bias"
_OLDER_SPELLINGS = (
    (r"^rpn\.head\.conv\.(weight|bias)$", r"rpn.head.conv.0.0.\1"),
    (r"^(backbone\.fpn\.(?:inner|layer)_blocks\.\d+)\.(weight|bias)$", r"\1.0.\2"),
    *((rf"\.mask_head\.mask_fcn{n + 1}\.", f".mask_head.{n}.0.") for n in range(4)),
)


def with_current_keys(state: StateDict) -> StateDict:
    """`state` as today's torchvision would name it."""
    for old, new in _OLDER_SPELLINGS:
        state = {re.sub(old, new, key): value for key, value in state.items()}
    return state


def class_columns(state: StateDict, origin: str) -> int:
    """The number of classes with the background."""
    if _CLASS_BIAS not in state or state[_CLASS_BIAS].size < 2:
        raise KdetError(
            f"{origin} is not a torchvision Faster R-CNN: it has no {_CLASS_BIAS}. If it holds a "
            "timm backbone, pass it to from_preset(..., weights=)."
        )
    return state[_CLASS_BIAS].size


def detector_links(layers: Mapping[str, keras.Layer], roi_size: int) -> Iterator[Link]:
    """The links of a detector's top-level layers, given by name."""
    for link in backbone_links(layers["backbone"]):
        yield link._replace(key=f"backbone.body.{link.key}")

    pyramid = layers["pyramid"]
    for role, convs in (("inner", pyramid.laterals), ("layer", pyramid.smoothers)):
        yield from _sequence_links(convs, f"backbone.fpn.{role}_blocks")

    rpn = layers["rpn"]
    yield from _sequence_links(rpn.convs, "rpn.head.conv")
    yield from conv_links(rpn.objectness, "rpn.head.cls_logits")
    yield from conv_links(rpn.deltas, "rpn.head.bbox_pred")

    head = layers["box_head"]
    yield from _sequence_links(head.convs, "roi_heads.box_head")
    for number, dense in enumerate(head.denses):
        # With convolutions the head is one sequence, in which flattening and ReLUs count too.
        name = len(head.convs) + 1 + 2 * number if head.convs else f"fc{6 + number}"
        yield from dense_links(dense, f"roi_heads.box_head.{name}", 1 if number else roi_size)

    yield from dense_links(layers["box_predictor"].logits, "roi_heads.box_predictor.cls_score")
    yield from dense_links(layers["box_predictor"].deltas, "roi_heads.box_predictor.bbox_pred")
    if "mask_head" in layers:
        yield from _mask_links(layers["mask_head"], layers["mask_predictor"])


def _mask_links(head: keras.Layer, predictor: keras.Layer) -> Iterator[Link]:
    yield from _sequence_links(head.convs, "roi_heads.mask_head")
    channels, columns = predictor.kernel.shape
    name = "roi_heads.mask_predictor.conv5_mask"
    shape = (channels, channels, 2, 2)
    yield Link(
        f"{name}.weight",
        head.kernel,
        shape,
        lambda w: w.transpose(0, 2, 3, 1).reshape(channels, -1),
    )
    yield Link(f"{name}.bias", head.bias, (channels,))
    name = "roi_heads.mask_predictor.mask_fcn_logits"
    shape = (columns, channels, 1, 1)
    yield Link(f"{name}.weight", predictor.kernel, shape, lambda w: w[:, :, 0, 0].T)
    yield Link(f"{name}.bias", predictor.bias, (columns,))


def _sequence_links(convs: list[keras.Layer], prefix: str) -> Iterator[Link]:
    for number, conv in enumerate(convs):
        yield from conv_links(conv, f"{prefix}.{number}.0", f"{prefix}.{number}.1")
