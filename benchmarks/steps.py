"""The standard model's train step, detection and peak memory, beside torchvision's.

Both sides get ResNet-50's ImageNet weights with frozen BatchNorm, stem and first stage, SGD, the
same generated images and boxes, and a fresh process. A time is the best of a few after a warm-up.
"""

import argparse
import json
import subprocess
import sys
from typing import Any

from benchmarks.comparing import print_ratios, run_peer
from benchmarks.scripts.workload import best_seconds, peak_gigabytes, workload

STANDARD = {"size": (480, 640), "boxes": 8, "masks": False, "train": True}
CASES = {
    "train": STANDARD,
    "detect": STANDARD | {"train": False},
    # True boxes count as proposals, so with 128 both mask heads get the 128 positives allowed.
    "masks": STANDARD | {"masks": True, "boxes": 128},
    "boxes": STANDARD | {"boxes": 80},
    "pixels": STANDARD | {"size": (960, 1280)},
}
TITLES = {
    "train": "Train step",
    "detect": "Detection",
    "masks": "Mask R-CNN train step",
    "boxes": "Train step, ten times the boxes",
    "pixels": "Train step, four times the pixels",
}


def work_of(case: dict[str, Any]) -> Any:
    """A function that does kdet's side of the case once."""
    import keras

    import kdet

    keras.utils.set_random_seed(0)
    images, targets = workload(case)
    kind = kdet.MaskRCNN if case["masks"] else kdet.FasterRCNN
    short, long = case["size"]
    model = kind.from_preset("resnet50_fpn", num_classes=3, min_size=short, max_size=long)
    model.compile(keras.optimizers.SGD(1e-4, momentum=0.9))
    if case["train"]:
        return lambda: model.train_on_batch(images, targets)
    return lambda: model.detect(images[0])


def run_kdet(case: dict[str, Any]) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.steps", "--child", json.dumps(case)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        seconds = best_seconds(work_of(options.child))
        print(json.dumps({"seconds": seconds, "gigabytes": peak_gigabytes()}))
        return
    rows = []
    for name in options.cases:
        ours, theirs = run_kdet(CASES[name]), run_peer("torchvision_steps.py", CASES[name])
        rows.append((f"{TITLES[name]}, s", ours["seconds"], theirs["seconds"]))
        rows.append((f"{TITLES[name]}, peak GB", ours["gigabytes"], theirs["gigabytes"]))
    print_ratios(["resnet50_fpn", "kdet", "torchvision"], rows)


if __name__ == "__main__":
    main()
