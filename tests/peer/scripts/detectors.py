"""Writes checkpoints of torchvision's detectors, and what they find in some photos.

Usage: detectors.py FOLDER PHOTO...
"""

import re
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.models import detection

BUILDERS = {
    "resnet50_fpn_coco": detection.fasterrcnn_resnet50_fpn,
    "resnet50_fpn_v2_coco": detection.fasterrcnn_resnet50_fpn_v2,
    "mobilenet_v3_large_fpn_coco": detection.fasterrcnn_mobilenet_v3_large_fpn,
    "mobilenet_v3_large_320_fpn_coco": detection.fasterrcnn_mobilenet_v3_large_320_fpn,
}
UNUSED = [12, 26, 29, 30, 45, 66, 68, 69, 71, 83]


def make_lively(model, photo):
    """Give random weights activations of ordinary size, and so many confident detections."""
    predictor, rpn = model.roi_heads.box_predictor, model.rpn.head
    spreads = {
        rpn.cls_logits: 1.5,
        rpn.bbox_pred: 0.2,
        predictor.cls_score: 2,
        predictor.bbox_pred: 1,
    }
    if model.roi_heads.has_mask():
        spreads[model.roi_heads.mask_predictor.mask_fcn_logits] = 3

    def set_statistics(norm, inputs):
        norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
        norm.running_var.copy_(inputs[0].var((0, 2, 3)) + 0.1)

    def set_spread(layer, inputs):
        if layer in spreads:
            layer.weight *= spreads.pop(layer) / layer.forward(*inputs).std()

    hooks = [layer.register_forward_pre_hook(set_spread) for layer in spreads]
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.uniform_(0.5, 1).mul_(0.3 if name.endswith("bn3") else 1)
            hooks.append(layer.register_forward_pre_hook(set_statistics))
        if getattr(layer, "bias", None) is not None:
            layer.bias.normal_(0, 0.1)
    model([photo])
    for hook in hooks:
        hook.remove()
    # As after training on COCO, the unused columns are never reported. They are kept just below
    # the threshold so that they still weigh in the softmax.
    if predictor.cls_score.out_features == 91:
        predictor.cls_score.weight[UNUSED] = 0
        predictor.cls_score.bias[UNUSED] = 1


def older_spelling(state):
    def rename(key):
        key = key.replace("rpn.head.conv.0.0.", "rpn.head.conv.")
        if "roi_heads.mask_head.0.0.bias" in state:  # only the first version is that old
            key = re.sub(r"(?<=mask_head\.)(\d)\.0", lambda m: f"mask_fcn{int(m[1]) + 1}", key)
        return re.sub(r"(fpn\.\w+_blocks\.\d)\.0\.", r"\1.", key)

    return {rename(k): v for k, v in state.items() if "num_batches_tracked" not in k}


def write_results(model, photos, path):
    results = {}
    for number, photo in enumerate(photos):
        results |= {f"{name}{number}": value.numpy() for name, value in model([photo])[0].items()}
    np.savez(path, **results)


def read_photos(files):
    pixels = (np.array(Image.open(file).convert("RGB")) for file in files)
    return [torch.tensor(one).permute(2, 0, 1) / 255 for one in pixels]


def lively_model(name, build, photo):
    torch.manual_seed(0)
    model = build(weights=None, weights_backbone=None).eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            # What torchvision sets when it loads the published weights.
            layer.eps = 1e-30 if name == "resnet50_fpn_coco" else 1e-5
    make_lively(model, photo)
    return model


def main(folder, *files):
    torch.set_grad_enabled(False)
    folder, photos = Path(folder), read_photos(files)
    for name, build in BUILDERS.items():
        model = lively_model(name, build, photos[0])
        write_results(model, photos, folder / f"{name}.npz")
        current = model.state_dict()
        for spelling, state in (("current", current), ("older", older_spelling(current))):
            for kind in ("zip", "legacy"):
                path = folder / f"{name}-{spelling}-{kind}.pth"
                torch.save(state, path, _use_new_zipfile_serialization=kind == "zip")

    build = BUILDERS["mobilenet_v3_large_320_fpn_coco"]
    model = build(weights=None, weights_backbone=None, num_classes=4).eval()
    make_lively(model, photos[0])
    write_results(model, photos, folder / "fine_tuned.npz")
    save_file(model.state_dict(), folder / "fine_tuned.safetensors")


if __name__ == "__main__":
    main(*sys.argv[1:])
