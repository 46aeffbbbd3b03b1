"""What a `.keras` file says about a model, and writing one safely."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import keras

from kdet.errors import KdetError
from kdet.files import PathLike, atomic_path
from kdet.keras_internals import walk_layers

if TYPE_CHECKING:
    from kdet.models.detector import Detector

Model = TypeVar("Model", bound="Detector")

# Covers the config, and the layers' attribute and class names, which Keras files weights under.
FORMAT_VERSION = 1


def model_config(model: "Detector") -> dict[str, Any]:
    """All settings are spelled out, so a file does not change when a default or a preset does."""
    return {
        "format_version": FORMAT_VERSION,
        "name": model.name,
        "dtype": model.dtype_policy.name,
        "classes": model.classes,
        "num_classes": model.num_classes,
        "seed": model.seed,
        "frozen": [path for path, layer in walk_layers(model) if not layer.trainable],
        **model.settings.flat(),
    }


def model_from_config(cls: type[Model], config: dict[str, Any]) -> Model:
    config = dict(config)
    version, frozen = config.pop("format_version"), set(config.pop("frozen"))
    if version > FORMAT_VERSION:
        raise KdetError(
            f"This model was saved by a newer kdet (format {version}; this one reads up to "
            f"{FORMAT_VERSION}). Upgrade kdet."
        )
    model = cls(**keras.saving.deserialize_keras_object(config))
    for path, layer in walk_layers(model):
        layer.trainable = path not in frozen
    return model


def write(
    writer: Callable[..., None],
    path: PathLike,
    suffix: str,
    overwrite: bool,
    options: dict[str, Any],
) -> None:
    """Run one of Keras' writers, atomically where that is one local file."""
    if not str(path).endswith(suffix):
        raise KdetError(f"Can't save as {path}: the name must end in {suffix}.")
    is_one_file = options.get("zipped") is not False and not options.get("max_shard_size")
    if "://" in str(path) or not is_one_file:
        writer(path, overwrite=overwrite, **options)
    elif not overwrite and Path(path).expanduser().exists():
        raise KdetError(f"{path} exists. Choose another name, or pass overwrite=True.")
    else:
        with atomic_path(path) as draft:
            writer(draft, **options)
