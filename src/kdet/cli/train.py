"""`kdet train`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import kdet
from kdet.cli import options, resuming
from kdet.cli.folders import check_writable
from kdet.cli.model_source import check_start, preset_or_path
from kdet.cli.output import counted, figure, report
from kdet.cli.resuming import Settings
from kdet.cli.runtime import has_gpu, quiet_tensorflow
from kdet.distribute.cluster import read_cluster
from kdet.errors import KdetError
from kdet.notices import notify
from kdet.runs.folder import RunFolder, history_of
from kdet.runs.state import State

if TYPE_CHECKING:
    from kdet.data.dataset import Dataset
    from kdet.models.detector import Detector

CPU_PRESET = "resnet18_lite"
GPU_PRESET = "resnet50_fpn_v2_coco"


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value} is not a number above 0.")
    return value


def train(
    data: options.Data,
    out: Annotated[Path, Option(metavar="RUN", help="For the model, checkpoints and history.")],
    resume: Annotated[
        bool, Option("--resume", help="Continue the run in RUN, with its own options.")
    ] = False,
    preset: Annotated[
        str | None,
        Option(help=f"A preset or a .keras file. Default: {CPU_PRESET}, or {GPU_PRESET} on a GPU."),
    ] = None,
    weights: options.Weights = None,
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
        int | None,
        Option(min=0, max=2**31 - 1, help="Fixes weights, order and held-out images. Default: 0."),
    ] = None,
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
    """Train a detector, checkpoint each epoch, and keep the best as RUN/model.keras."""
    overrides = _given(
        batch_size=batch_size, learning_rate=learning_rate, min_size=min_size, max_size=max_size
    )
    given = _given(
        data=data,
        format=data_format,
        images=images,
        val=val,
        val_images=val_images,
        preset=None if preset is None else preset_or_path(preset),
        weights=weights,
        overrides=overrides,
        epochs=epochs,
        seed=seed,
        pretrained=False if no_pretrained else None,
        augment=False if no_augment else None,
    )
    if min_size and max_size and min_size > max_size:
        raise KdetError(f"--min-size {min_size} is above --max-size {max_size}. Swap them.")
    folder = RunFolder(out)
    cluster = read_cluster()
    if not cluster.is_chief:
        _assist(folder, given, resume=resume)
        return
    check_writable(folder.path)
    try:
        history = _run(folder, given, resume=resume, alone=cluster.workers == 1)
    finally:
        folder.unlock()
    file = folder.model_file
    report(_summary(history, file), {"model": str(file), **history}, as_json=as_json)


def _given(**flags: Any) -> Settings:
    """The flags that were given, with paths in full, so that they hold from any directory."""
    return {
        name: str(value.expanduser().absolute()) if isinstance(value, Path) else value
        for name, value in flags.items()
        if value is not None
    }


def _run(folder: RunFolder, given: Settings, *, resume: bool, alone: bool) -> dict[str, Any]:
    """Start or continue the run, and return its history."""
    state, settings = _open(folder, given, resume=resume)
    training, validation = _load_data(settings)
    description = resuming.describe_data(training, validation)
    settings = {"kdet": kdet.__version__} | settings | description
    if state is None:
        folder.lock()
        folder.begin(settings)
    else:
        resuming.check_data(folder.path, state, description)
        if alone and state.epoch >= settings["epochs"]:
            state = folder.recover(state)
            notify(
                f"The run in {folder.path} is finished at epoch {state.epoch}. "
                "A higher --epochs extends it."
            )
            return history_of(state)
    with quiet_tensorflow():
        # Workers have to make the same variables in the same order, and only the chief resumes.
        model = _make_model(settings, folder.checkpoint(state.epoch) if state and alone else None)
        return _fit(model, training, validation, folder, settings)


def _assist(folder: RunFolder, given: Settings, *, resume: bool) -> None:
    """Train as a worker other than the chief, which needs no run folder and writes none."""
    settings = resuming.merged(folder.settings() if resume else {}, given)
    training, validation = _load_data(settings)
    settings |= resuming.describe_data(training, validation)
    with quiet_tensorflow():
        _fit(_make_model(settings, None), training, validation, folder, settings)


def _make_model(settings: Settings, checkpoint: Path | None) -> "Detector":
    """The model, on all devices. Fills in the preset and the epochs where they were left open."""
    with kdet.distribute.auto().scope():
        if checkpoint is not None:
            return kdet.load_model(checkpoint)
        settings["preset"] = settings["preset"] or _default_preset()
        model = _build(settings)
    settings["epochs"] = settings["epochs"] or model.settings.recipe.epochs
    return model


def _open(folder: RunFolder, given: Settings, *, resume: bool) -> tuple[State | None, Settings]:
    """The checkpoint to continue from, if there is one, and the settings to go on with."""
    if folder.path.is_dir():  # a new folder is made only once the data has loaded
        folder.lock()
    if not resume and folder.holds_run():
        raise KdetError(
            f"{folder.path} already holds a run, and kdet never overwrites one. "
            "Add --resume to continue it, or give --out a new folder."
        )
    state = folder.newest()
    if state is not None:
        resuming.check_flags(folder.path, state, given)
        return state, resuming.merged(state.settings, given)
    settings = resuming.merged(folder.settings() if resume else {}, given)
    check_start(settings["preset"], settings["weights"], pretrained=settings["pretrained"])
    return None, settings


def _load_data(settings: Settings) -> tuple["Dataset", "Dataset"]:
    from kdet.cli.splits import Source, load_for_training

    images, val, val_images = (
        settings[name] and Path(settings[name]) for name in ("images", "val", "val_images")
    )
    if val_images and not val:
        raise KdetError("--val-images names the images of --val. Give --val too.")
    return load_for_training(
        Source(Path(settings["data"]), settings["format"], images),
        Source(val, settings["format"], val_images or images) if val else None,
        seed=settings["seed"],
    )


def _default_preset() -> str:
    found, preset = ("Found a GPU", GPU_PRESET) if has_gpu() else ("No GPU found", CPU_PRESET)
    notify(f"{found}, so the preset is {preset}. --preset chooses another.")
    return preset


def _build(settings: Settings) -> "Detector":
    import keras

    keras.utils.set_random_seed(settings["seed"])
    # The seed is given outright, since a .keras file would otherwise bring its own.
    arguments = {name: settings[name] for name in ("classes", "seed", "pretrained", "weights")}
    return kdet.FasterRCNN.from_preset(settings["preset"], **arguments, **settings["overrides"])


def _fit(
    model: "Detector",
    training: "Dataset",
    validation: "Dataset",
    folder: RunFolder,
    settings: Settings,
) -> dict[str, Any]:
    """Train while keeping the run folder up to date, and return the history."""
    from kdet.cli.progress import show_progress
    from kdet.runs.checkpoints import Checkpoints

    notify(
        f"Training on {counted(len(training), 'image')} for "
        f"{counted(settings['epochs'], 'epoch')}, validating on {len(validation):,}."
    )
    checkpoints = Checkpoints(folder.path, resume=True, settings=settings)
    try:
        with show_progress("Starting") as progress:
            model.fit(
                training,
                validation_data=validation,
                epochs=settings["epochs"],
                augment="auto" if settings["augment"] else None,
                callbacks=[progress, checkpoints],
                verbose=0,
            )
    except (KeyboardInterrupt, KdetError) as error:
        if best := checkpoints.history["best"]:
            advice = "" if isinstance(error, KdetError) else " --resume continues the run."
            notify(f"Stopped. {folder.model_file} holds epoch {best['epoch']}.{advice}")
        raise
    return checkpoints.history


def _summary(history: dict[str, Any], file: Path) -> str:
    best = history["best"]
    return (
        f"Best epoch: {best['epoch']} of {len(history['epochs'])}, with "
        f"val_mAP {figure(best.get('val_mAP'))} and val_mAP50 {figure(best.get('val_mAP50'))}.\n"
        f"Model: {file}"
    )
