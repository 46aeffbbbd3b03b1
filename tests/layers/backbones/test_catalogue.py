import numpy as np
import pytest

from kdet import KdetError
from kdet.layers.backbones.catalogue import NAMES, make_backbone
from kdet.layers.conv_norm import feature_shape
from tests.layers.backbones.checks import FOUR_LEVELS, train_a_step


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n.endswith("tiny") else pytest.mark.slow) for n in NAMES]
)
def test_every_backbone_trains_a_step(name):
    backbone = train_a_step(name, **FOUR_LEVELS).backbone
    shapes = [tuple(m.shape) for m in backbone(np.zeros((1, 64, 96, 3), "float32"))]
    sizes = zip(backbone.strides, backbone.channels, strict=True)
    assert shapes == [(1, 64 // stride, 96 // stride, channels) for stride, channels in sizes]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnext10_tiny", "mobilenet_v3_large", "resnet50_dilated"])
def test_special_convolutions_train_in_a_graph(name):
    train_a_step(name, eagerly=False, **FOUR_LEVELS)


def test_mobilenet_freezes_from_the_start_of_a_stage():
    backbone = make_backbone("mobilenet_v3_large", (4, 5), 1e-5)
    backbone.build(feature_shape(3))
    assert (backbone.strides, backbone.channels) == ((32, 32), (160, 960))
    for stages, first in enumerate([17, 16, 13, 7, 4, 2, 0]):
        backbone.freeze(stages)
        training = [i for i, block in enumerate(backbone.blocks) if block.trainable_weights]
        assert training == list(range(first, 17))
        assert not any(v.name in ("gamma", "beta") for v in backbone.trainable_weights)


def test_an_unknown_name_lists_the_known():
    with pytest.raises(KdetError, match="resnext101"):
        make_backbone("resnet51", (2, 3), 1e-5)
