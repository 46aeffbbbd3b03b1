"""Writes checkpoints of one of torchvision's Mask R-CNNs, and what it finds in some photos.

Usage: mask_detectors.py FOLDER PRESET PHOTO...
"""

import sys
from pathlib import Path

import torch
from detectors import lively_model, older_spelling, read_photos, write_results
from torchvision.models import detection

BUILDERS = {
    "resnet50_fpn_coco": detection.maskrcnn_resnet50_fpn,
    "resnet50_fpn_v2_coco": detection.maskrcnn_resnet50_fpn_v2,
}


def main(folder, name, *files):
    torch.set_grad_enabled(False)
    folder, photos = Path(folder), read_photos(files)
    model = lively_model(name, BUILDERS[name], photos[0])
    write_results(model, photos, folder / "found.npz")
    torch.save(model.state_dict(), folder / "current.pth")
    older = older_spelling(model.state_dict())
    torch.save(older, folder / "older.pth", _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
