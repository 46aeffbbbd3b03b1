"""How boxes overlap, in NumPy."""

import numpy as np

from kdet.data.sample import box_areas


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`[N, M]` from xyxy `[N, 4]` and `[M, 4]`. A box with no area overlaps nothing."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    shared = np.maximum(high.astype(np.float64) - low, 0).prod(axis=2)
    return shared / np.maximum(box_areas(first)[:, None] + box_areas(second) - shared, 1e-12)
