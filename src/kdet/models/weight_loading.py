"""`load_weights`: everything is checked before anything is assigned."""

from pathlib import Path
from typing import TYPE_CHECKING

from kdet.models import saving
from kdet.models.class_change import Layers, scratch_class_layers, take_classes
from kdet.models.classes import COCO, ClassList
from kdet.models.presets import PUBLISHED
from kdet.weights import keras_files, torch_layout, torchvision
from kdet.weights.class_rows import copy_columns
from kdet.weights.coco import COCO_IDS, UNUSED_IDS
from kdet.weights.diagnosis import identify
from kdet.weights.state_dict import read_state_dict

if TYPE_CHECKING:
    from kdet.models.detector import Detector


def load_weights(model: "Detector", path: Path, *, take_its_classes: bool = False) -> None:
    """Load any kind of file. The model keeps its classes, unless it is to `take_its_classes`."""
    saved = None
    if identify(path) in ("keras", "keras_weights"):
        saved = keras_files.read(path)
        known, class_layers = _load_keras(model, saved, str(path))
    else:
        known, class_layers = _load_torchvision(model, path)
    take_classes(model, known if take_its_classes else model.class_list, known, class_layers)

    optimizer = model.optimizer
    if (
        saved is not None
        and known == model.class_list
        and optimizer.built
        and saved.manifest["optimizer"] == saving.optimizer_kind(model)
        and keras_files.fits(saved.optimizer, optimizer)
    ):
        optimizer.load_own_variables(saved.optimizer)


def _layers_for(model: "Detector", known: ClassList) -> tuple[Layers, Layers]:
    """The model's layers with stand-ins for those that depend on the classes, and the stand-ins."""
    class_layers = scratch_class_layers(model, known)
    return {**{layer.name: layer for layer in model.layers}, **class_layers}, class_layers


def _load_keras(
    model: "Detector", saved: keras_files.SavedWeights, origin: str
) -> tuple[ClassList, Layers]:
    saving.check_version(saved.manifest, origin)
    known = ClassList.from_config(saved.manifest)
    layers, class_layers = _layers_for(model, known)
    for layer, arrays in keras_files.match(
        saved.layers, keras_files.weighted_layers(layers), origin
    ):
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
    layers, class_layers = _layers_for(model, known)
    links = torchvision.detector_links(layers, model.settings.architecture.roi_size)
    torch_layout.assign(torch_layout.convert(state, links, str(path)))
    if is_coco:
        for layer in class_layers.values():
            copy_columns(layer, layer, [0, *COCO_IDS, *UNUSED_IDS])
    return known, class_layers
