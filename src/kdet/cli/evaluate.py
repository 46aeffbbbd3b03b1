"""`kdet evaluate`."""

from typing import Annotated

from typer import Option

from kdet.cli import options
from kdet.cli.model_source import find_trained
from kdet.cli.output import report
from kdet.cli.runtime import quiet_tensorflow


def evaluate(
    run_or_file: options.ModelOrExport,
    data: options.Data,
    split: Annotated[
        str | None, Option(help="The split to score. Default: test, or else val.")
    ] = None,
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

    trained = find_trained(run_or_file, weights, masks=masks)
    reading = options.read_options(columns, box_format, label_map, data_dir, download)
    dataset, split = load_for_evaluation(Source(data, data_format, images, reading), split)
    with quiet_tensorflow():
        scores = trained.score(dataset, batch_size)
    about = {
        "model": str(trained.source),
        "data": str(data),
        "split": split,
        "images": len(dataset),
    }
    report(str(scores), about | scores.to_dict(), as_json=as_json)
