"""What commands print. Results go to standard output, everything else to standard error."""

import json
import math
from typing import Any

from rich.console import Console


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, so a path such as `[old]/a.jpg` is printed as it is."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def to_json(value: Any) -> str:
    """Strict JSON: NaN and infinity, which most parsers refuse, become null."""
    return json.dumps(_finite(value), indent=2, allow_nan=False) + "\n"


def report(text: str, figures: Any, *, as_json: bool) -> None:
    """Print a command's result, for a person or for a program."""
    if as_json:
        print(to_json(figures), end="")
    else:
        console().print(text, soft_wrap=True)


def figure(value: float | None) -> str:
    """A loss or a score to three places."""
    return "n/a" if value is None else f"{value:.3f}"


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
