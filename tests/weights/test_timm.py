import numpy as np
import pytest
from safetensors.numpy import save_file

from kdet import KdetError
from kdet.layers.backbones.catalogue import make_backbone
from kdet.layers.conv_norm import feature_shape
from kdet.weights import timm
from kdet.weights.backbone_names import backbone_links


def built(levels):
    backbone = make_backbone("resnet10_tiny", levels, 1e-5)
    backbone.build(feature_shape(3))
    return backbone


@pytest.fixture(scope="module")
def state():
    links = backbone_links(built((5,)))
    return {link.key: np.full(link.shape, 7, "f4") for link in links} | {"fc.bias": np.ones(3)}


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.delattr(timm, "fetch")


def write(state, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(state, path)
    return path


def test_a_folder_is_searched_and_later_stages_are_left_out(state, tmp_path):
    write(state, tmp_path / "models--timm--resnet18.a1_in1k/snapshots/0/model.safetensors")
    write({"other": np.ones(1)}, tmp_path / "resnet50/model.safetensors")
    backbone = built((2, 3))
    timm.load_imagenet(backbone, "resnet18", local=tmp_path)
    assert all((weights == 7).all() for weights in backbone.get_weights())


@pytest.mark.parametrize("key", ["layer2.0.conv2.weight", "layer2.1.conv1.weight"])
def test_another_architecture_changes_nothing(state, tmp_path, key):
    file = write(state | {key: np.ones(2)}, tmp_path / "other.safetensors")
    backbone = built((2, 3))
    with pytest.raises(KdetError, match=f"other.safetensors has {key}"):
        timm.load_imagenet(backbone, "resnet18", local=file)
    assert not any((weights == 7).any() for weights in backbone.get_weights())


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("resnet18", "", "no .safetensors file"),
        ("resnet18", "ab", "several"),
        ("resnet10_tiny", "a", "no ImageNet weights"),
    ],
)
def test_mistakes_are_named(state, tmp_path, name, files, message):
    for file in files:
        write(state, tmp_path / f"{file}.safetensors")
    with pytest.raises(KdetError, match=message):
        timm.load_imagenet(built((2,)), name, local=tmp_path)
