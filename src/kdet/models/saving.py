"""What a `.keras` file says about a model, and writing one safely."""

import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import keras

from kdet.errors import KdetError
from kdet.files import PathLike, atomic_path
from kdet.keras_internals import walk_layers
from kdet.models import objective
from kdet.models.compiling import inner_optimizer
from kdet.models.settings import OWN
from kdet.weights.diagnosis import identify
from kdet.weights.keras_files import reading, weighted_layers

if TYPE_CHECKING:
    from kdet.models.detector import Detector

Model = TypeVar("Model", bound="Detector")

# Covers the config, and the layers' attribute and class names, which Keras files weights under.
# Files of every earlier format must keep opening; tests/released holds one of each.
FORMAT_VERSION = 1


def model_config(model: "Detector") -> dict[str, Any]:
    """All settings are spelled out, so a file does not change when a default or a preset does."""
    config = {
        "format_version": FORMAT_VERSION,
        "name": model.name,
        "dtype": model.dtype_policy.name,
        "seed": model.seed,
        "frozen": [path for path, layer in walk_layers(model) if not layer.trainable],
        **model.class_list.config(),
        **model.settings.flat(),
    }
    if config["backbone"] == OWN:
        config["backbone"] = keras.saving.serialize_keras_object(model.backbone)
    return config | {name: objective.stored(own) for name, own in model.objective.own.items()}


def model_from_config(cls: type[Model], config: dict[str, Any]) -> Model:
    check_version(config, "This model")
    config = dict(config)
    rules = {
        name: objective.restored(config.pop(name)) for name in config.keys() & objective.BUILT_IN
    }
    try:
        config = keras.saving.deserialize_keras_object(config) | rules
    except TypeError as error:
        unknown = re.search(r"Could not locate (?:class|function) '(?:\w+>)?(\w+)'", str(error))
        if unknown is None:
            raise
        raise KdetError(
            f"This model uses {unknown[1]}, which Keras does not know. Import its package first, "
            "or define it and mark it with @keras.saving.register_keras_serializable()."
        ) from error
    frozen = set(config.pop("frozen"))
    del config["format_version"]
    model = cls(**config)
    for path, layer in walk_layers(model):
        layer.trainable = path not in frozen
    return model


def manifest(model: "Detector") -> dict[str, Any]:
    """What `load_weights` has to know about a file, which may have no config."""
    return {
        "format_version": FORMAT_VERSION,
        "layers": list(weighted_layers({layer.name: layer for layer in model.layers})),
        "optimizer": optimizer_kind(model),
        **model.class_list.config(),
    }


def optimizer_kind(model: "Detector") -> str:
    if not model.compile_choices.automatic:
        return type(inner_optimizer(model)).__name__
    return "auto, muon" if model.settings.recipe.muon else "auto"


def check_version(config: dict[str, Any], origin: str) -> None:
    if config["format_version"] > FORMAT_VERSION:
        raise KdetError(
            f"{origin} was saved by a newer kdet (format {config['format_version']}; this one "
            f"reads up to {FORMAT_VERSION}). Upgrade kdet."
        )


def read_config(file: PathLike) -> dict[str, Any]:
    """The model's config in a `.keras` file, after checking that the file is whole."""
    path = Path(file)
    if identify(path) != "keras":
        raise KdetError(
            f"{path} holds only weights, not a model. Make the model from the preset that it was "
            "trained as, then call load_weights()."
        )
    with reading(path), zipfile.ZipFile(path) as archive:
        saved = json.loads(archive.read("config.json"))
        if "format_version" not in saved["config"]:
            raise KdetError(f"{path} holds a {saved['class_name']}, not a kdet model.")
        check_version(saved["config"], str(path))
    return saved["config"]


def write(
    writer: Callable[..., None],
    path: PathLike,
    suffix: str,
    overwrite: bool,
    options: dict[str, Any],
) -> None:
    """Run one of Keras' writers, atomically where the file is local."""
    if not str(path).endswith(suffix):
        raise KdetError(f"Can't save as {path}: the name must end in {suffix}.")
    if options.get("zipped") is False or options.get("max_shard_size"):
        raise KdetError("kdet saves a model as one file. Leave out zipped= and max_shard_size=.")
    if "://" in str(path):
        writer(path, overwrite=overwrite, **options)
    elif not overwrite and Path(path).expanduser().exists():
        raise KdetError(f"{path} exists. Choose another name, or pass overwrite=True.")
    else:
        with atomic_path(path) as draft:
            writer(draft, **options)
