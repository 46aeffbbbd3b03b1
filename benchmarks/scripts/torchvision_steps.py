"""The peer's side of benchmarks/steps.py."""

import json
import sys

import torch
from peer_models import resnet
from torchvision.models.detection import FasterRCNN, MaskRCNN
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from workload import best_seconds, peak_gigabytes, workload


def main(case):
    torch.manual_seed(0)
    taps = {f"layer{stage + 1}": str(stage) for stage in range(4)}
    backbone = BackboneWithFPN(resnet("resnet50"), taps, [256, 512, 1024, 2048], 256)
    short, long = case["size"]
    model = (MaskRCNN if case["masks"] else FasterRCNN)(backbone, 4, min_size=short, max_size=long)
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 1e-4, 0.9)
    pixels, arrays = workload(case)
    arrays["labels"] += 1
    targets = [{name: torch.tensor(value[row]) for name, value in arrays.items()} for row in (0, 1)]
    images = list(torch.tensor(pixels).permute(0, 3, 1, 2).contiguous() / 255)

    def train():
        optimizer.zero_grad()
        sum(model(images, targets).values()).backward()
        optimizer.step()

    @torch.inference_mode()
    def detect():
        model(images[:1])

    model.train(case["train"])
    seconds = best_seconds(train if case["train"] else detect)
    print(json.dumps({"seconds": seconds, "gigabytes": peak_gigabytes()}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
