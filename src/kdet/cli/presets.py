"""`kdet presets`."""

from rich.table import Table

from kdet.cli import options
from kdet.cli.output import console, to_json


def presets(as_json: options.Json = False) -> None:
    """List the models that --preset takes."""
    from kdet.models.presets import PRESETS

    if as_json:
        listing = {
            name: {"description": preset.description, "weights": preset.weights}
            for name, preset in PRESETS.items()
        }
        print(to_json(listing), end="")
        return
    table = Table(box=None, pad_edge=False)
    table.add_column("Preset", no_wrap=True)
    table.add_column("Starts from", overflow="fold")
    table.add_column("Description")
    for name, preset in PRESETS.items():
        table.add_row(name, preset.weights, preset.description)
    console().print(table)
