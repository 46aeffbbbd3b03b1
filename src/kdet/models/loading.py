"""Making a model from a preset or a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras

from kdet.errors import KdetError
from kdet.files import PathLike
from kdet.keras_internals import walk_layers
from kdet.models.classes import COCO, ClassList
from kdet.models.objective import BUILT_IN
from kdet.models.presets import PUBLISHED, Preset
from kdet.models.saving import Model, read_config
from kdet.models.settings import Settings, checked
from kdet.models.weight_loading import load_weights
from kdet.weights import download, timm
from kdet.weights.keras_files import reading

if TYPE_CHECKING:
    from kdet.models.detector import Detector

_TRAINABLE_STAGES = 3


def load_model(file: PathLike, *, compile: bool = True) -> "Detector":
    """Read a `.keras` file, or the `model.keras` of a run folder.

    Args:
        file: The file or the folder.
        compile: Whether the optimizer, its state and the loss weights come back too. Without
            them the model has a new `"auto"` optimizer.
    """
    path = _model_file(file)
    read_config(path)
    with reading(path):
        return keras.saving.load_model(path, compile=compile)


def from_preset(
    cls: type[Model],
    source: PathLike,
    *,
    classes: Sequence[str] | None,
    num_classes: int | None,
    pretrained: bool,
    weights: PathLike | None,
    overrides: dict[str, Any],
) -> Model:
    wanted = None if classes is None and num_classes is None else ClassList.of(classes, num_classes)
    stages = overrides.pop("trainable_stages", None)
    stages = None if stages is None else checked("trainable_stages", stages, 0)
    if weights is not None and not pretrained:
        raise KdetError(f"pretrained=False would ignore weights={weights}. Leave out one of them.")

    if str(source) in cls._presets:
        model = _from_named(cls, cls._presets[str(source)], wanted, pretrained, weights, overrides)
    elif weights is not None:
        raise KdetError(f"weights= goes with a preset's name, and {source} is none.")
    elif Path(source).name in PUBLISHED:
        model = _from_named(
            cls, PUBLISHED[Path(source).name], wanted, pretrained, source, overrides
        )
    else:
        model = _from_file(cls, source, wanted, pretrained, overrides)
    if stages is not None:
        model.backbone.freeze(stages)
    return model


def _from_named(
    cls: type[Model],
    preset: Preset,
    wanted: ClassList | None,
    pretrained: bool,
    local: PathLike | None,
    overrides: dict[str, Any],
) -> Model:
    classes = wanted or (COCO if preset.is_coco else ClassList.of(None, None))
    model = cls(**classes.config(), **_overridden(preset.settings, overrides))
    if not pretrained:
        return model
    backbone = overrides.get("backbone", model.settings.architecture.backbone)
    if preset.is_coco:
        path = download.fetch(preset.weights, local=local)
        load_weights(model, path, take_its_classes=wanted is None)
    elif isinstance(backbone, str):
        timm.load_imagenet(model.backbone, backbone, local=local)
    elif local is not None:
        raise KdetError("weights= can't fill your own backbone. Load its weights beforehand.")
    else:
        return model  # A user's backbone keeps the weights and the frozen layers that it came with.
    model.backbone.freeze(_TRAINABLE_STAGES)
    for _, layer in walk_layers(model):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
    return model


def _from_file(
    cls: type[Model],
    source: PathLike,
    wanted: ClassList | None,
    pretrained: bool,
    overrides: dict[str, Any],
) -> Model:
    if not str(source).endswith(".keras") and not Path(source).expanduser().exists():
        raise KdetError(
            f"There is no preset {str(source)!r} for {cls.__name__}. Choose one of "
            f"{', '.join(cls._presets)}, or give a .keras file."
        )
    path = _model_file(source)
    config = _overridden(read_config(path), overrides) | (wanted.config() if wanted else {})
    model = cls.from_config(config if pretrained else config | {"frozen": []})
    if pretrained:
        load_weights(model, path)
    return model


def _overridden(arguments: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """A constructor's `arguments` with the overrides, and the settings that those imply."""
    names = Settings().flat().keys() - {"backbone", *BUILT_IN}

    def settings_in(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in names}

    settings = Settings().updated(**settings_in(arguments)).updated(**settings_in(overrides))
    return arguments | overrides | settings_in(settings.flat())


def _model_file(file: PathLike) -> Path:
    path = Path(file).expanduser()
    return path / "model.keras" if (path / "model.keras").exists() else path
