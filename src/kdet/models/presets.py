"""The ready-made detectors, as plain data."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    """Settings that differ from the defaults, and where the starting weights come from."""

    description: str
    weights: str
    settings: dict[str, Any] = field(default_factory=dict)


PRESETS = {
    "resnet18_lite": Preset(
        "ResNet-18 with a narrow pyramid on small images; trains on a CPU",
        "timm/resnet18.a1_in1k",
        {
            "backbone": "resnet18",
            "levels": (3, 4, 5),
            "pyramid_channels": 64,
            "anchor_sizes": (24, 56, 112, 224),
            "head_units": (256, 256),
            "min_size": 288,
            "max_size": 384,
            "train_candidates": 500,
            "train_proposals": 300,
            "roi_samples": 128,
            "candidates": 300,
            "proposals": 150,
            "learning_rate": 1e-3,
            "epochs": 8,
        },
    ),
    "resnet50_fpn": Preset(
        "The standard Faster R-CNN: ResNet-50 with a feature pyramid", "timm/resnet50.a1_in1k"
    ),
}
