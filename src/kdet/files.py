"""Writing a file so that a reader, or a crash, never meets half of it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kdet.errors import KdetError

PathLike = str | os.PathLike[str]


@contextmanager
def explaining_write_errors(destination: PathLike) -> Iterator[None]:
    """Turn the system's refusal to write `destination` into advice."""
    try:
        yield
    except OSError as error:
        raise KdetError(
            f"Can't write {destination}: {error.strerror or error}. "
            "Choose a writable place with free space."
        ) from error


@contextmanager
def atomic_path(destination: PathLike) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces `destination` if the block succeeds."""
    destination = Path(destination).expanduser()
    with explaining_write_errors(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=destination.parent))
        try:
            draft = scratch / destination.name
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(destination)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def write_text(destination: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(destination) as draft:
        draft.write_text(text, encoding="utf-8")
