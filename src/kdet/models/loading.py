"""Making a model from a preset or a file."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras

from kdet.errors import KdetError
from kdet.files import PathLike
from kdet.models.classes import ClassList
from kdet.models.presets import PRESETS
from kdet.models.saving import Model
from kdet.models.settings import Settings
from kdet.weights import timm

if TYPE_CHECKING:
    from kdet.models.detector import Detector


def load_model(file: PathLike, *, compile: bool = True) -> "Detector":
    """Read a `.keras` file, or the `model.keras` of a run folder."""
    from kdet.models.detector import Detector

    path = Path(file).expanduser()
    if path.is_dir():
        path /= "model.keras"
    if not path.is_file():
        raise KdetError(f"There is no model at {path}. Give a .keras file or a run folder.")
    if not zipfile.is_zipfile(path):
        raise KdetError(f"{path} is not a whole .keras file. Save or copy it again.")
    model = keras.saving.load_model(path, compile=compile)
    if not isinstance(model, Detector):
        raise KdetError(f"{path} holds a {type(model).__name__}, not a kdet model.")
    return model


def from_preset(
    cls: type[Model],
    source: PathLike,
    classes: Sequence[str] | None,
    num_classes: int | None,
    pretrained: bool,
    overrides: dict[str, Any],
) -> Model:
    preset = PRESETS.get(str(source))
    if preset is None:
        if not str(source).endswith(".keras") and not Path(source).exists():
            raise KdetError(
                f"There is no preset {str(source)!r}. Choose one of {', '.join(PRESETS)}, "
                "or give a .keras file."
            )
        saved = load_model(source, compile=False)
        if (classes or num_classes) and ClassList.of(classes, num_classes) != saved.class_list:
            raise KdetError(f"{source} has other classes: {', '.join(saved.class_list.labels)}.")
        model = cls.from_config(saved.get_config() | overrides)
        model.set_weights(saved.get_weights())
        return model
    trainable_stages = overrides.pop("trainable_stages", 3)
    options = {name: overrides.pop(name) for name in ("seed", "name", "dtype") if name in overrides}
    settings = Settings().updated(**preset.settings).updated(**overrides)
    model = cls(classes=classes, num_classes=num_classes, **options, **settings.flat())
    if pretrained:
        timm.load_backbone(model.backbone, timm.fetch(preset.weights))
        model.backbone.freeze(trainable_stages)
    return model
