"""The pixel values that other libraries' models expect."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kdet.errors import KdetError
from kdet.layers.backbones.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from kdet.ops.indexing import Tensor

# A name, or the mean and the deviation of red, green and blue in 0..255.
Scaling = str | Sequence[Sequence[float]]

# The last three are the modes of `keras.applications`. "caffe" also reverses the channels.
_NAMED = {
    "none": (0.0, 1.0),
    "unit": (0.0, 255.0),
    "tf": (127.5, 127.5),
    "torch": (IMAGENET_MEAN, IMAGENET_DEVIATION),
    "caffe": ((123.68, 116.779, 103.939), 1.0),
}
_CHOICES = (
    '"none" (0..255), "unit" (0..1), "tf" (-1..1), "torch" (ImageNet\'s mean and deviation), '
    '"caffe", a pair (mean, deviation) in 0..255, or a KerasHub ImageConverter'
)
# Each family of `keras.applications`, by a layer that only it has: unlike the model's own name,
# that survives `name=` and `keras.Model(base.input, ...)`.
_APPLICATIONS = {
    "conv2_block1_preact_bn": "tf",  # ResNetV2
    "conv2_block1_3_bn": "caffe",  # ResNet
    "conv2_block1_concat": "torch",  # DenseNet
    "block1_pool": "caffe",  # VGG
    "block1_conv1_act": "tf",  # Xception
    "conv_dw_1": "tf",  # MobileNet
    "expanded_conv_depthwise": "tf",  # MobileNetV2 and V3
    "mixed0": "tf",  # InceptionV3
    "mixed_5b": "tf",  # InceptionResNetV2
    "reduction_conv_1_stem_1": "tf",  # NASNet
}
# KerasHub keeps the scaling in each preset, not in the backbone. These families' presets agree.
_KERAS_HUB = {"CSPNetBackbone": "torch", "DenseNetBackbone": "torch", "ResNetBackbone": "torch"}


def scale(images: Tensor, scaling: Scaling) -> Tensor:
    """`[B, H, W, 3]` RGB pixels in 0..255, as the model expects them."""
    mean, deviation = _NAMED[scaling] if isinstance(scaling, str) else scaling
    x = (ops.cast(images, "float32") - np.array(mean, "float32")) / np.array(deviation, "float32")
    return ops.flip(x, axis=3) if scaling == "caffe" else x


def resolve_scaling(scaling: Any, model: keras.Model) -> Scaling:
    """A user's `scaling=` as plain data that can be saved."""
    if isinstance(scaling, str):
        if scaling == "auto":
            return _expected(model)
        if scaling in _NAMED:
            return scaling
    elif (numbers := _numbers(scaling)) is not None:
        return numbers
    raise KdetError(f"scaling must be {_CHOICES}; got {scaling!r}.")


def _numbers(scaling: Any) -> Scaling | None:
    try:
        if hasattr(scaling, "scale") and hasattr(scaling, "offset"):
            factor = np.array(1.0 if scaling.scale is None else scaling.scale, float)
            offset = np.array(0.0 if scaling.offset is None else scaling.offset, float)
            scaling = (-offset / factor, 1 / factor)
        mean, deviation = (np.broadcast_to(np.array(part, float), 3) for part in scaling)
    except (TypeError, ValueError):
        return None
    usable = np.isfinite([mean, deviation]).all() and (deviation > 0).all()
    return (tuple(mean.tolist()), tuple(deviation.tolist())) if usable else None


def _expected(model: keras.Model) -> str:
    if _scales_itself(model):
        return "none"
    libraries = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    if "keras_cv" in libraries:
        found = ["unit"]  # What include_rescaling=True would have made of the pixels.
    elif "keras_hub" in libraries:
        found = [_KERAS_HUB[c.__name__] for c in type(model).__mro__ if c.__name__ in _KERAS_HUB]
    else:
        found = [_APPLICATIONS[layer.name] for layer in model.layers if layer.name in _APPLICATIONS]
    if not found:
        raise KdetError(
            f"kdet can't tell which pixel values the backbone {model.name!r} expects. Give it as "
            f"kdet.KerasBackbone(model, scaling=...), with {_CHOICES}."
        )
    return found[0]


def _scales_itself(model: keras.Model) -> bool:
    """Whether the pixels are rescaled before they reach any learnt weight."""
    for layer in model.layers:
        if isinstance(layer, keras.layers.Rescaling | keras.layers.Normalization):
            return True
        if isinstance(layer, keras.Model) and _scales_itself(layer):
            return True
        if layer.weights:
            break
    return False
