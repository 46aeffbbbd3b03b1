"""timm's ImageNet weights, read from safetensors without torch."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from kdet.errors import KdetError
from kdet.layers.backbones.resnet import ResNet
from kdet.layers.conv_norm import ConvNorm
from kdet.notices import notify


def fetch(repository: str) -> Path:
    """The repository's weights file, from Hugging Face's cache if it is there."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    notify(f"Downloading {repository} from huggingface.co.")
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # The client's errors share no base class.
        raise KdetError(
            f"Can't download {repository} from huggingface.co ({type(error).__name__}). "
            "Check the connection, or start from random weights with pretrained=False."
        ) from error


def _named_convs(backbone: ResNet) -> Iterator[tuple[ConvNorm, str, str]]:
    yield backbone.stem, "conv1", "bn1"
    for block in backbone.blocks:
        prefix = block.name.replace("stage", "layer").replace("_block", ".")
        for number, conv in enumerate(block.convs, 1):
            yield conv, f"{prefix}.conv{number}", f"{prefix}.bn{number}"
        if block.shortcut is not None:
            yield block.shortcut, f"{prefix}.downsample.0", f"{prefix}.downsample.1"


def load_backbone(backbone: ResNet, path: Path) -> None:
    """Assign a timm file's weights."""
    state = load_file(path)
    for layer, conv, norm in _named_convs(backbone):
        layer.conv.kernel.assign(np.transpose(state[f"{conv}.weight"], (2, 3, 1, 0)))
        assert layer.norm is not None
        parts = ("weight", "bias", "running_mean", "running_var")
        for variable, part in zip(layer.norm.weights, parts, strict=True):
            variable.assign(state[f"{norm}.{part}"])
