"""`load_weights`: everything is checked before anything is assigned."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kdet.models import saving
from kdet.models.class_change import Layers, scratch_class_layers, take_classes
from kdet.models.classes import COCO, ClassList
from kdet.models.presets import PUBLISHED
from kdet.notices import notify
from kdet.weights import keras_files, torch_layout, torchvision
from kdet.weights.class_rows import copy_columns
from kdet.weights.coco import COCO_IDS, UNUSED_IDS
from kdet.weights.diagnosis import identify
from kdet.weights.state_dict import read_state_dict

if TYPE_CHECKING:
    from kdet.models.detector import Detector

# As kdet names the layers, and torchvision the tensors.
_MASK_PART = re.compile(r"(roi_heads\.)?mask_(head|predictor)")


def load_weights(model: "Detector", path: Path, *, take_its_classes: bool = False) -> None:
    """Load any kind of file. The model keeps its classes, unless it is to `take_its_classes`."""
    saved = None
    if identify(path) in ("keras", "keras_weights"):
        saved = keras_files.read(path)
        known, class_layers = _load_keras(model, saved, str(path))
    else:
        known, class_layers = _load_torchvision(model, path)
    take_classes(model, known if take_its_classes else model.class_list, known, class_layers)
    if saved is not None and model.optimizer.built:
        _load_optimizer(model, saved, known, path)


def _load_optimizer(
    model: "Detector", saved: keras_files.SavedWeights, known: ClassList, path: Path
) -> None:
    theirs, ours = saved.manifest["optimizer"], saving.optimizer_kind(model)
    if theirs != ours:
        cause = f"its optimizer is {theirs!r} and the model's is {ours!r}"
    elif known != model.class_list:
        cause = "its classes, or their order, differ from the model's"
    elif not keras_files.fits(saved.optimizer, model.optimizer):
        cause = "it was trained with other frozen layers, heads or optimizer options"
    else:
        model.optimizer.load_own_variables(saved.optimizer)
        return
    # An optimizer that never took a step has only scalars, so nothing is lost.
    if any(array.ndim for array in saved.optimizer.values()):
        notify(f"Loaded the weights of {path} without its optimizer's state: {cause}.")


def _layers_for(model: "Detector", known: ClassList, has_masks: bool) -> tuple[Layers, Layers]:
    """The layers that a file fills, with stand-ins for those that depend on the classes.

    The stand-ins are also returned alone.
    """
    class_layers = scratch_class_layers(model, known)
    layers = {**{layer.name: layer for layer in model.layers}, **class_layers}
    if has_masks:
        return layers, class_layers
    return _without_masks(layers), _without_masks(class_layers)


def _without_masks(by_name: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in by_name.items() if not _MASK_PART.match(name)}


def _fitting_part(
    model: "Detector", by_name: Mapping[str, Any], origin: object
) -> tuple[Mapping[str, Any], bool]:
    """What the model can use of a file's layers or tensors, and whether a mask head is among it."""
    boxes_only = _without_masks(by_name)
    has_masks = len(boxes_only) < len(by_name)
    if has_masks and not model.has_masks:
        notify(f"{origin} has a mask head, which is left out. MaskRCNN would use it.")
        return boxes_only, False
    if model.has_masks and not has_masks:
        notify(f"{origin} has no mask head, so the model's own still needs training.")
    return by_name, has_masks


def _load_keras(
    model: "Detector", saved: keras_files.SavedWeights, origin: str
) -> tuple[ClassList, Layers]:
    saving.check_version(saved.manifest, origin)
    known = ClassList.from_config(saved.manifest)
    stored, has_masks = _fitting_part(model, saved.layers, origin)
    layers, class_layers = _layers_for(model, known, has_masks)
    for layer, arrays in keras_files.match(stored, keras_files.weighted_layers(layers), origin):
        layer.load_own_variables(arrays)
    return known, class_layers


def _load_torchvision(model: "Detector", path: Path) -> tuple[ClassList, Layers]:
    state = torchvision.with_current_keys(read_state_dict(path))
    columns = torchvision.class_columns(state, str(path))
    # A state dict has no names. 91 columns are COCO's, unless the model has that many itself
    # and the file is not a published one.
    may_be_own = model.num_classes == columns - 1 and path.name not in PUBLISHED
    is_coco = columns == COCO.columns and not may_be_own
    known = COCO if is_coco else ClassList(columns - 1)
    state, has_masks = _fitting_part(model, state, path)
    layers, class_layers = _layers_for(model, known, has_masks)
    links = torchvision.detector_links(layers, model.settings.architecture.roi_size)
    torch_layout.assign(torch_layout.convert(state, links, str(path)))
    if is_coco:
        for layer in class_layers.values():
            copy_columns(layer, layer, [0, *COCO_IDS, *UNUSED_IDS])
    return known, class_layers
