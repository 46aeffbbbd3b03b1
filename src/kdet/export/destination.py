"""Where an export goes: only once it has passed, and only over an older export."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from kdet.errors import KdetError
from kdet.export.formats import SAVED_MODEL, format_held
from kdet.files import atomic_path

_SAVED_MODEL_PARTS = {
    "assets",
    "assets.extra",
    "debug",
    "fingerprint.pb",
    "keras_metadata.pb",
    "saved_model.pb",
    "variables",
}


def check_destination(path: Path, format: str) -> None:
    """Refuse a place where the export would destroy something else."""
    with _explaining_errors(path):
        if format != SAVED_MODEL:
            if path.is_dir():
                raise KdetError(f"{path} is a folder, but {format} is one file. Name the file.")
        elif path.is_dir():
            own = _SAVED_MODEL_PARTS if format_held(path) else set()
            if others := sorted({entry.name for entry in path.iterdir()} - own):
                raise KdetError(
                    f"A SavedModel replaces its whole folder, and {path} holds other files, "
                    f"such as {others[0]}. Name a new folder."
                )
        elif path.exists():
            raise KdetError(
                f"{path} is a file, but a SavedModel is a folder. "
                "Name a folder, or choose the format onnx or litert."
            )


def staged(path: Path, format: str) -> AbstractContextManager[Path]:
    """A scratch path in a folder of its own, which replaces `path` if the block succeeds."""
    return _atomic_folder(path.resolve()) if format == SAVED_MODEL else atomic_path(path)


def size_of(path: Path) -> int:
    """The bytes of a file, or of all files in a folder."""
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


@contextmanager
def _atomic_folder(path: Path) -> Iterator[Path]:
    with _explaining_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
        draft, older = scratch / "draft", scratch / "older"
        try:
            yield draft
            check_destination(path, SAVED_MODEL)  # again, since minutes may have passed
            if path.exists():
                path.rename(older)  # no rename replaces a folder that has files
            draft.rename(path)
        finally:
            if older.exists() and not path.exists():
                older.rename(path)
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KdetError(
            f"Can't export to {path}: {error.strerror or error}. Choose a writable place."
        ) from error
