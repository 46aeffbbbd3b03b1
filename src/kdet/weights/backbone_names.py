"""What torchvision and timm call the tensors of kdet's backbones."""

from collections.abc import Iterator

from kdet.errors import KdetError
from kdet.layers.backbones.backbone import Backbone
from kdet.layers.backbones.mobilenet import MobileNetV3, SqueezeExcite
from kdet.layers.backbones.resnet import ResNet
from kdet.layers.conv_norm import ConvNorm
from kdet.weights.torch_layout import Link, conv_links


def backbone_links(backbone: Backbone) -> Iterator[Link]:
    """Every variable's link, keyed as after `backbone.body.` in torchvision's detectors."""
    if isinstance(backbone, ResNet):
        return _resnet_links(backbone)
    if isinstance(backbone, MobileNetV3):
        return _mobilenet_links(backbone)
    raise KdetError(
        "PyTorch weights don't fit a backbone that was given as a Keras model. "
        "Load a .keras or .weights.h5 file, or choose a backbone by name."
    )


def _resnet_links(backbone: ResNet) -> Iterator[Link]:
    yield from conv_links(backbone.stem, "conv1", "bn1")
    for block in backbone.blocks:
        prefix = block.name.replace("stage", "layer").replace("_block", ".")
        for number, conv in enumerate(block.convs, 1):
            yield from conv_links(conv, f"{prefix}.conv{number}", f"{prefix}.bn{number}")
        if block.shortcut is not None:
            yield from _pair_links(block.shortcut, f"{prefix}.downsample")


def _mobilenet_links(backbone: MobileNetV3) -> Iterator[Link]:
    for index, block in enumerate(backbone.blocks):
        if isinstance(block, ConvNorm):
            yield from _pair_links(block, str(index))
            continue
        for position, step in enumerate(block.steps):
            prefix = f"{index}.block.{position}"
            if isinstance(step, SqueezeExcite):
                yield from conv_links(step.squeeze, f"{prefix}.fc1")
                yield from conv_links(step.excite, f"{prefix}.fc2")
            else:
                yield from _pair_links(step, prefix)


def _pair_links(layer: ConvNorm, prefix: str) -> Iterator[Link]:
    return conv_links(layer, f"{prefix}.0", f"{prefix}.1")
