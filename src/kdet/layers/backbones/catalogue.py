"""The backbones that have a name."""

from collections.abc import Sequence

from kdet.errors import KdetError
from kdet.layers.backbones.backbone import Backbone
from kdet.layers.backbones.resnet import ResNet, ResNetLayout

RESNETS = {
    # An eighth as wide as ResNet-18 and half as deep, for tests and quick trials.
    "resnet10_tiny": ResNetLayout((1, 1, 1, 1), bottleneck=False, width=8),
    "resnet18": ResNetLayout((2, 2, 2, 2), bottleneck=False),
    "resnet50": ResNetLayout((3, 4, 6, 3), bottleneck=True),
}


def make_backbone(name: str, levels: Sequence[int], norm_epsilon: float) -> Backbone:
    """A backbone with random weights."""
    if name not in RESNETS:
        raise KdetError(f"There is no backbone {name!r}. Choose one of {', '.join(RESNETS)}.")
    return ResNet(RESNETS[name], levels, norm_epsilon)
