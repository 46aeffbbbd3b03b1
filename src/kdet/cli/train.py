"""`kdet train`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import kdet
from kdet.cli import options
from kdet.cli.folders import MODEL_FILE, check_no_run, check_writable, find_model
from kdet.cli.output import counted, figure, report
from kdet.cli.runtime import has_gpu, quiet_tensorflow
from kdet.errors import KdetError
from kdet.notices import notify

if TYPE_CHECKING:
    from kdet.data.dataset import Dataset
    from kdet.models.faster_rcnn import FasterRCNN

CPU_PRESET = "resnet18_lite"
GPU_PRESET = "resnet50_fpn"


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value} is not a number above 0.")
    return value


def train(
    data: options.Data,
    out: Annotated[Path, Option(metavar="RUN", help="A new folder for the model and history.")],
    preset: Annotated[
        str | None,
        Option(help=f"A preset or a .keras file. Default: {CPU_PRESET}, or {GPU_PRESET} on a GPU."),
    ] = None,
    epochs: Annotated[
        int | None, Option(min=1, help="Passes over the data. Default: the preset's.")
    ] = None,
    batch_size: options.BatchSize = None,
    learning_rate: Annotated[
        float | None, Option(callback=_positive, help="The peak rate. Default: the preset's.")
    ] = None,
    min_size: Annotated[
        int | None, Option(min=1, help="Resize each image's short side to this.")
    ] = None,
    max_size: Annotated[
        int | None, Option(min=1, help="Keep each image's long side within this.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**31 - 1, help="Fixes weights, order and held-out images.")
    ] = 0,
    data_format: options.Format = None,
    images: options.Images = None,
    val: Annotated[
        Path | None, Option(metavar="DATA", help="Validate on this data set instead.")
    ] = None,
    val_images: Annotated[
        Path | None, Option(help="The image folder of --val. Default: --images.")
    ] = None,
    no_pretrained: Annotated[
        bool, Option("--no-pretrained", help="Start from random weights; download nothing.")
    ] = False,
    no_augment: Annotated[bool, Option("--no-augment", help="No flips or scale jitter.")] = False,
    as_json: options.Json = False,
) -> None:
    """Train a detector, and keep its best epoch as RUN/model.keras."""
    from kdet.cli.splits import Source, load_for_training

    out = out.expanduser()
    check_writable(out)
    check_no_run(out)
    if min_size and max_size and min_size > max_size:
        raise KdetError(f"--min-size {min_size} is above --max-size {max_size}. Swap them.")
    if val_images and not val:
        raise KdetError("--val-images names the images of --val. Give --val too.")
    preset = None if preset is None else _check_preset(preset, pretrained=not no_pretrained)
    val_source = None if val is None else Source(val, data_format, val_images or images)
    training, validation = load_for_training(
        Source(data, data_format, images), val_source, seed=seed
    )
    flags = {
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "min_size": min_size,
        "max_size": max_size,
    }
    overrides = {name: value for name, value in flags.items() if value is not None}

    with quiet_tensorflow():
        preset = preset or _default_preset()
        model = _build(preset, training.classes, seed, pretrained=not no_pretrained, **overrides)
        settings = {
            "kdet": kdet.__version__,
            "data": str(data),
            "val": None if val is None else str(val),
            "preset": preset,
            "overrides": overrides,
            "classes": list(training.classes),
            "epochs": epochs or model.settings.recipe.epochs,
            "seed": seed,
            "pretrained": not no_pretrained,
            "augment": not no_augment,
        }
        history = _fit(model, training, validation, out, settings)
    file = out / MODEL_FILE
    report(_summary(history, file), {"model": str(file), **history}, as_json=as_json)


def _check_preset(preset: str, *, pretrained: bool) -> str:
    """A preset's name, or the path of an existing model file."""
    from kdet.models.presets import PRESETS

    if preset in PRESETS:
        return preset
    if not preset or not Path(preset).expanduser().exists():
        raise KdetError(
            f"--preset {preset} is neither a preset nor a file. "
            f"Give one of {', '.join(PRESETS)}, or a .keras file."
        )
    if not pretrained:
        raise KdetError(
            f"--no-pretrained would discard the weights in {preset}. Leave out one of the two."
        )
    return str(find_model(Path(preset)))


def _default_preset() -> str:
    found, preset = ("Found a GPU", GPU_PRESET) if has_gpu() else ("No GPU found", CPU_PRESET)
    notify(f"{found}, so the preset is {preset}. --preset chooses another.")
    return preset


def _build(preset: str, classes: list[str], seed: int, **overrides: Any) -> "FasterRCNN":
    import keras

    keras.utils.set_random_seed(seed)
    # Given outright, since a .keras file would otherwise bring its own.
    return kdet.FasterRCNN.from_preset(preset, classes=classes, seed=seed, **overrides)


def _fit(
    model: "FasterRCNN",
    training: "Dataset",
    validation: "Dataset",
    out: Path,
    settings: dict[str, Any],
) -> dict[str, Any]:
    """Train while keeping the run folder up to date, and return the history."""
    from kdet.cli.progress import show_progress
    from kdet.cli.recorder import RunRecorder

    notify(
        f"Training on {counted(len(training), 'image')} for "
        f"{counted(settings['epochs'], 'epoch')}, validating on {len(validation):,}."
    )
    recorder = RunRecorder(out, settings)
    try:
        with show_progress("Starting") as progress:
            model.fit(
                training,
                validation_data=validation,
                epochs=settings["epochs"],
                augment="auto" if settings["augment"] else None,
                callbacks=[progress, recorder],
                verbose=0,
            )
    except (KeyboardInterrupt, KdetError):
        if recorder.best:
            notify(f"Stopped. {out / MODEL_FILE} holds epoch {recorder.best['epoch']}.")
        raise
    return recorder.history


def _summary(history: dict[str, Any], file: Path) -> str:
    best = history["best"]
    return (
        f"Best epoch: {best['epoch']} of {len(history['epochs'])}, with "
        f"val_mAP {figure(best.get('val_mAP'))} and val_mAP50 {figure(best.get('val_mAP50'))}.\n"
        f"Model: {file}"
    )
