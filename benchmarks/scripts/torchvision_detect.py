"""The peer's side of benchmarks/exports.py. Prints the best seconds and the proposals scored."""

import json
import sys
import timeit

import numpy as np
import torch
from torchvision.models.detection import fasterrcnn_resnet50_fpn
from torchvision.ops import FrozenBatchNorm2d


def make_model(height, width):
    """Random weights, with the frozen BatchNorm of the published model."""
    torch.manual_seed(0)
    model = fasterrcnn_resnet50_fpn(weights_backbone=None, min_size=height, max_size=width)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, torch.nn.BatchNorm2d):
                frozen = FrozenBatchNorm2d(child.num_features)
                if name == "bn3":  # as on kdet's side, so that the activations stay small
                    frozen.weight.fill_(0.1)
                setattr(parent, name, frozen)
    return model.eval()


def main():
    options = json.loads(sys.argv[1])
    pixels = torch.from_numpy(np.load(options["image"]))
    model, proposals = make_model(*pixels.shape[:2]), []
    model.roi_heads.box_head.register_forward_pre_hook(lambda _, x: proposals.append(len(x[0])))

    @torch.inference_mode()
    def detect():
        return model([pixels.permute(2, 0, 1) / 255])

    seconds = min(timeit.repeat(detect, number=1, repeat=options["repeats"] + 1)[1:])
    print(json.dumps({"seconds": seconds, "proposals": proposals[-1]}))


if __name__ == "__main__":
    main()
