"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A data set: Pascal VOC, COCO JSON or YOLO.")
]
Model = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A run folder, a .keras file or a COCO preset.")
]
Weights = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="A local file or folder in place of the preset's download."),
]
Format = Annotated[
    str | None, typer.Option("--format", help="The data's format, if it isn't detected.")
]
Images = Annotated[
    Path | None, typer.Option("--images", help="The data's image folder, if it isn't found.")
]
BatchSize = Annotated[
    int | None, typer.Option("--batch-size", min=1, help="Images a step. Default: the preset's.")
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
