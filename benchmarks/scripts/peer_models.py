"""torchvision's backbones with the ImageNet weights that kdet starts from."""

import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision.ops import FrozenBatchNorm2d


def resnet(name):
    """With frozen BatchNorm, stem and first stage."""
    network = getattr(torchvision.models, name)(norm_layer=FrozenBatchNorm2d)
    network.load_state_dict(load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")))
    for part in (network.conv1, network.layer1):
        part.requires_grad_(False)
    return network
