"""What a user can tell the readers, beyond the path."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

_TFDS_PREFIX = "tfds:"


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `load_dataset` that only some formats use."""

    columns: Mapping[str, str] | None = None
    box_format: str | None = None
    label_map: Path | None = None
    data_dir: Path | None = None
    download: bool = False

    def given(self) -> list[str]:
        """The names of those that are set."""
        return [option.name for option in fields(self) if getattr(self, option.name)]


def tfds_name(path: object) -> str | None:
    """The NAME of `tfds:NAME`; None for an ordinary path."""
    if isinstance(path, str | os.PathLike) and str(path).lower().startswith(_TFDS_PREFIX):
        return str(path)[len(_TFDS_PREFIX) :].replace(os.sep, "/")
    return None
