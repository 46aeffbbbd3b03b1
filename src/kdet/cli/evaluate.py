"""`kdet evaluate`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from kdet.cli import options
from kdet.cli.folders import check_writable
from kdet.cli.model_source import find_trained
from kdet.cli.output import report
from kdet.cli.runtime import quiet_tensorflow
from kdet.errors import KdetError
from kdet.notices import notify


def evaluate(
    run_or_file: options.ModelOrExport,
    data: options.Data,
    split: Annotated[
        str | None, Option(help="The split to score. Default: test, or else val.")
    ] = None,
    report_file: Annotated[
        Path | None,
        Option("--report", metavar="FILE", help="Also write the errors and pictures as HTML."),
    ] = None,
    tile: options.Tile = None,
    flip: options.Flip = False,
    batch_size: options.BatchSize = None,
    data_format: options.Format = None,
    images: options.Images = None,
    columns: options.Columns = None,
    box_format: options.BoxFormat = None,
    label_map: options.LabelMap = None,
    data_dir: options.DataDir = None,
    download: options.Download = False,
    weights: options.Weights = None,
    masks: options.Masks = False,
    as_json: options.Json = False,
) -> None:
    """Print the twelve COCO figures and the AP of each class, for boxes and any masks."""
    from kdet.cli.splits import Source, load_for_evaluation

    report_file = report_file and _checked(report_file.expanduser())
    trained = find_trained(run_or_file, weights, masks=masks)
    reading = options.read_options(columns, box_format, label_map, data_dir, download)
    dataset, split = load_for_evaluation(Source(data, data_format, images, reading), split)
    with quiet_tensorflow():
        result = trained.evaluate(dataset, batch_size, tile=tile, flip=flip)
    about = {
        "model": str(trained.source),
        "data": str(data),
        "split": split,
        "images": len(dataset),
    }
    # The figures go first, so that a full disk does not lose them.
    report(str(result.scores), about | result.scores.to_dict(), as_json=as_json)
    if report_file:
        result.save(report_file)
        notify(f"Wrote the report to {report_file}.")


def _checked(file: Path) -> Path:
    """The suffix keeps a slip of the hand from overwriting a model or annotations."""
    if file.suffix.lower() not in (".html", ".htm") or os.path.isdir(file):  # noqa: PTH112 (Path's may raise)
        raise KdetError(f"--report {file} must name an .html file, such as report.html.")
    try:
        check_writable(file.parent)
    except KdetError as error:
        raise KdetError(str(error).replace("Give --out a", "Put --report in a")) from error
    return file
