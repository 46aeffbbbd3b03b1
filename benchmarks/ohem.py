"""The effect of hard example mining on a data set's test AP, and on the time of a step."""

import argparse
import time

import keras

import kdet
from benchmarks.plain_recipe import PLAIN_RECIPE
from kdet.models.detector import Detector

SAMPLERS = ("random", "ohem")


def model_with(sampler: str, data: kdet.Dataset) -> Detector:
    keras.utils.set_random_seed(0)
    return kdet.FasterRCNN.from_preset(
        "resnet18_lite", classes=data.classes, seed=0, roi_sampler=sampler, **PLAIN_RECIPE
    )


def step_seconds(model: Detector, data: kdet.Dataset) -> float:
    """The best of three passes over 20 images, after one to warm up."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        model.fit(data[:20], batch_size=2, verbose=0)
        times.append((time.perf_counter() - start) / 10)
    return min(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--samplers", nargs="+", default=SAMPLERS)
    parser.add_argument("--only", choices=["step", "AP"])
    options = parser.parse_args()
    train, test = (kdet.load_dataset(options.data, split) for split in ("train", "test"))
    for sampler in options.samplers:
        if options.only != "AP":
            print(f"{sampler}: {step_seconds(model_with(sampler, train), train):.3f} s a step")
        if options.only != "step":
            model = model_with(sampler, train)
            model.fit(train, epochs=model.settings.recipe.epochs, verbose=2)
            figures = model.score(test).figures
            print(f"{sampler}: AP {figures['mAP']:.3f}, AP50 {figures['mAP50']:.3f}")


if __name__ == "__main__":
    main()
