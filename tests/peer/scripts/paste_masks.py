"""Pastes the `grids` of an .npz file over its `boxes`, and saves the probabilities."""

import sys

import numpy as np
import torch
from torchvision.models.detection.roi_heads import paste_masks_in_image

given = np.load(sys.argv[1])
grids, boxes = torch.from_numpy(given["grids"]), torch.from_numpy(given["boxes"])
np.save(sys.argv[2], paste_masks_in_image(grids[:, None], boxes, given["size"].tolist())[:, 0])
