"""Working through many images on all cores. Decoding and file access release Python's lock."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # each may hold a decoded image


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], activity: str
) -> list[Result]:
    """The results in order. A terminal shows a bar meanwhile; a failure cancels the rest."""
    console = Console(stderr=True, force_jupyter=False)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        results = pool.map(function, items)
        if items and console.is_interactive:
            return list(track(results, activity, len(items), console=console, transient=True))
        return list(results)
    finally:
        pool.shutdown(cancel_futures=True)
