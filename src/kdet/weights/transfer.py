"""Copying one URL to a file, with progress, time-outs, retries and a hash check."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import requests
from rich import progress as bars
from rich.console import Console

from kdet.notices import notify

# The longest silence while connecting or reading, and the pause before each further attempt.
TIMEOUT_SECONDS = 20.0
PAUSE_SECONDS = (1.0, 4.0)


class TransferError(Exception):
    """The download failed. The message is the cause, in a few words."""

    def __init__(self, cause: str, *, is_final: bool = False) -> None:
        super().__init__(cause)
        self.is_final = is_final


def download(url: str, destination: Path, *, sha256_start: str) -> None:
    """Write the file at `url` to `destination`, trying again where that may help."""
    for pause in (*PAUSE_SECONDS, None):
        try:
            if not _attempt(url, destination).startswith(sha256_start):
                raise TransferError("what arrived fails its checksum")
            return
        except TransferError as error:
            if pause is None or error.is_final:
                raise
            notify(f"The download failed ({error}). Trying again.")
            time.sleep(pause)


def _attempt(url: str, destination: Path) -> str:
    """Download once, and return the SHA-256 of what arrived."""
    digest = hashlib.sha256()
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
            _check(response)
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else None
            with destination.open("wb") as file, _progress(total) as report:
                for chunk in response.iter_content(2**16):
                    file.write(chunk)
                    digest.update(chunk)
                    report(file.tell())
    except requests.RequestException as error:
        raise TransferError(_cause(error)) from error
    return digest.hexdigest()


def _check(response: requests.Response) -> None:
    status = response.status_code
    if status != 200:
        may_pass = status >= 500 or status in (408, 429)
        raise TransferError(f"the server answered HTTP {status}", is_final=not may_pass)


def _cause(error: requests.RequestException) -> str:
    # A stall in the middle of the body arrives as a ConnectionError.
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return "the connection timed out"
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection could be made"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection broke off"
    if isinstance(error, requests.ConnectionError):
        return "no connection"
    return type(error).__name__


@contextmanager
def _progress(total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the bytes so far: a bar in a terminal, a few lines elsewhere."""
    console = Console(stderr=True)
    if console.is_jupyter or not console.is_interactive:
        yield _progress_lines(total)
        return
    columns = bars.BarColumn(), bars.DownloadColumn(), bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=console, transient=True) as display:
        task = display.add_task("", total=total)
        yield lambda done: display.update(task, completed=done)


def _progress_lines(total: int | None) -> Callable[[int], None]:
    step = total / 4 if total else 50e6
    of_total = f" of {total / 1e6:.1f}" if total else ""
    reported = 0

    def report(done: int) -> None:
        nonlocal reported
        if done // step > reported:
            reported = int(done // step)
            notify(f"Downloaded {done / 1e6:.1f}{of_total} MB.")

    return report
