"""Pictures with detail at every scale, as photos have."""

import io

import numpy as np
from PIL import Image


def photo(seed, size=(240, 180)):
    rng = np.random.default_rng(seed)
    layers = [
        Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).resize(size)
        for side in (4, 12, 40)
    ]
    return np.mean(layers, axis=0).astype(np.uint8)


def recompressed(pixels, size=None, quality=70):
    data, image = io.BytesIO(), Image.fromarray(pixels)
    image.resize(size or image.size).save(data, "JPEG", quality=quality)
    return data.getvalue()
