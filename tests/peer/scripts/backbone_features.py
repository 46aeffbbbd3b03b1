"""Writes backbones' weights, and their feature maps of FOLDER/images.npy, into FOLDER."""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
from safetensors.torch import save_file

PUBLISHED = {
    "resnet18": ("resnet18.a1_in1k", 32),
    "resnet50": ("resnet50.a1_in1k", 32),
    "resnet50_dilated": ("resnet50.a1_in1k", 16),
}
WRITTEN = {"resnet101": "resnet101", "resnext101": "resnext101_32x8d"}


def disturb(model, x):
    """Give every BatchNorm its own scale and shift, and statistics near those of `x`."""
    norms = {n: m for n, m in model.named_modules() if isinstance(m, torch.nn.BatchNorm2d)}
    for name, norm in norms.items():
        # As in a trained ResNet, a block adds little to its shortcut.
        norm.weight.uniform_(0.5, 1.5).mul_(0.1 if name.endswith("bn3") else 1)
        norm.bias.normal_(0, 0.1)
        norm.momentum = 1.0
    model.train()(x)
    for norm in norms.values():
        norm.running_var.mul_(torch.empty_like(norm.running_var).uniform_(1, 1.5))
    return model.eval()


def main(folder):
    images = torch.from_numpy(np.load(folder / "images.npy")).permute(0, 3, 1, 2) / 255
    constants = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    x = torchvision.transforms.functional.normalize(images, *constants)

    def write(name, maps):
        np.savez(folder / f"{name}.npz", *(m.permute(0, 2, 3, 1).numpy() for m in maps))

    def stages(model):
        # In float64, so that the difference is kdet's rounding and not the sum of both.
        return model.double().forward_intermediates(x.double(), indices=4, intermediates_only=True)

    for name, (source, stride) in PUBLISHED.items():
        write(name, stages(timm.create_model(source, pretrained=True, output_stride=stride).eval()))
    for name, source in WRITTEN.items():
        model = disturb(timm.create_model(source), x)
        save_file(model.state_dict(), folder / f"{name}.safetensors")
        write(name, stages(model))

    norm_layer = torch.nn.BatchNorm2d
    features = disturb(torchvision.models.mobilenet_v3_large(norm_layer=norm_layer).features, x)
    save_file(features.state_dict(), folder / "mobilenet_v3_large.safetensors")
    write("mobilenet_v3_large", [features[: tap + 1](x) for tap in (4, 7, 13, 16)])


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        main(Path(sys.argv[1]))
