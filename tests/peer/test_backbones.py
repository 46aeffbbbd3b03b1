from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from kdet.layers.backbones.catalogue import make_backbone
from kdet.layers.conv_norm import feature_shape
from kdet.weights.backbone_names import backbone_links
from kdet.weights.sources import TIMM
from kdet.weights.timm import load_imagenet
from kdet.weights.torch_layout import assign, convert
from tests.helpers import rectangles

pytestmark = pytest.mark.peer

IMAGES = rectangles(2, (96, 128))[0].astype("float32")


@pytest.fixture(scope="module")
def folder(peer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbones")
    np.save(folder / "images.npy", IMAGES)
    peer(Path(__file__).parent / "scripts/backbone_features.py", folder)
    return folder


def built(name):
    backbone = make_backbone(name, (2, 3, 4, 5), 1e-5)
    backbone.build(feature_shape(3))
    return backbone


def assert_same_maps(backbone, file):
    maps = zip(backbone(IMAGES), np.load(file).values(), backbone.strides, strict=True)
    for found, expected, stride in maps:
        assert expected.shape[1] * stride == IMAGES.shape[1]
        assert expected.std() > 0.01
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", TIMM)
def test_features_equal_timms(name, folder):
    backbone, written = built(name), folder / f"{name}.safetensors"
    load_imagenet(backbone, name, local=written if written.exists() else None)
    assert_same_maps(backbone, folder / f"{name}.npz")


def test_mobilenets_features_equal_torchvisions(folder):
    backbone = built("mobilenet_v3_large")
    state = load_file(folder / "mobilenet_v3_large.safetensors")
    assign(convert(state, backbone_links(backbone), "the file"))
    assert_same_maps(backbone, folder / "mobilenet_v3_large.npz")
