"""Write, check, and only then keep."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras

from kdet.errors import KdetError
from kdet.export.agreement import ENOUGH
from kdet.export.canvas import Batches
from kdet.export.destination import check_destination, size_of, staged
from kdet.export.formats import format_to_write, module_of
from kdet.export.planning import Job, Request, make_job
from kdet.export.report import ExportReport
from kdet.files import PathLike
from kdet.notices import notify, root_logger_unchanged

if TYPE_CHECKING:
    from kdet.export.trial import Trial
    from kdet.models.detector import Detector

_ADVICE = {
    "float32": "Choose another format, or other versions of the converter and the runtime.",
    "float16": "Choose float32.",
    "int8": "Calibrate on images like those it will see, raise the tolerance, or choose float16.",
}


def export(
    model: "Detector",
    filepath: PathLike,
    format: str,
    verbose: Any,
    request: Request,
    unknown: dict[str, Any],
) -> ExportReport:
    """`Detector.export`."""
    _check_call(filepath, unknown)
    path = Path(filepath).expanduser()
    format = format_to_write(path, format)
    check_destination(path, format)
    job = make_job(model, format, request)
    if verbose is None or verbose:
        notify(f"Exporting {path} as {format} in {job.plan.precision}, and checking it.")

    from kdet.export.trial import CheckError, full_float32

    try:
        with staged(path, format) as draft, full_float32(), root_logger_unchanged():
            return _write_and_check(model, job, draft, path)
    except CheckError as error:
        raise KdetError(
            f"The export failed its check, so {path} was not written: {error} "
            f"{_ADVICE[job.plan.precision]}"
        ) from error


def _check_call(filepath: PathLike, unknown: dict[str, Any]) -> None:
    if unknown:
        raise KdetError(
            f"kdet's export() takes no {', '.join(unknown)}. Set the input with image_size and "
            "batch_size, and the number type with precision."
        )
    if keras.backend.backend() != "tensorflow":
        raise KdetError(
            "Exporting needs the TensorFlow backend. Save the model, then load and export it "
            "with KERAS_BACKEND=tensorflow."
        )
    if not str(filepath) or "://" in str(filepath):
        raise KdetError(f"Can't export to {str(filepath)!r}. Give a local path.")


def _write_and_check(model: "Detector", job: Job, draft: Path, path: Path) -> ExportReport:
    trial = _written(model, job, draft)
    agreement = trial.pair_detections()
    figures = {} if job.data is None else trial.compare_scores(job.data)
    figures["latency_ms"] = trial.latency
    if agreement.compared < ENOUGH and job.plan.score_threshold and job.calibration is None:
        # The threshold is part of the graph, so only a twin can show what lies below it.
        plan = replace(job.plan, score_threshold=0.0)
        twin = replace(job, plan=plan, limits=replace(job.limits, score_threshold=0.0))
        agreement = _written(model, twin, draft.with_name(f"twin-{draft.name}")).pair_detections()
    if not agreement.compared and job.calibration is None:
        notify(
            "The model finds nothing at any score, so the check shows only that the export runs."
        )
    images = None if job.data is None else len(job.data)
    counts = agreement.paired, agreement.compared
    return ExportReport(path, job.plan, size_of(draft), images, *counts, figures)


def _written(model: "Detector", job: Job, path: Path) -> "Trial":
    from kdet.export.trial import Trial

    calibration = () if job.calibration is None else Batches(job.plan, job.calibration)
    module_of(job.plan.format).write(model, job.plan, job.limits, path, calibration)
    trial = Trial(model, job, path)
    trial.try_blank()
    return trial
