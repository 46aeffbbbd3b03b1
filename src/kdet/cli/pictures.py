"""Writing one picture for each image, under a name that no other picture has."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kdet.inference.detections import Detections

DRAWN_SCORE = 0.5


def picture_names(ids: Iterable[str]) -> list[str]:
    """`a.jpg`, `a-2.jpg`...: distinct even where file names ignore case and Unicode form."""
    stems = [re.sub(r"[/\\]", "_", image_id) for image_id in ids]
    reserved = {_folded(stem) for stem in stems}  # an image named a-2 keeps that name
    taken: set[str] = set()
    names = []
    for stem in stems:
        numbered = (f"{stem}-{number}" for number in count(2))
        candidates = chain([stem], (name for name in numbered if _folded(name) not in reserved))
        name = next(name for name in candidates if _folded(name) not in taken)
        taken.add(_folded(name))
        names.append(f"{name}.jpg")
    return names


def write_pictures(
    results: Sequence["Detections"], folder: Path, *, score_threshold: float = DRAWN_SCORE
) -> list[Path]:
    """Draw each result into `folder`, and return the files in the same order."""
    files = [folder / name for name in picture_names(result.id for result in results)]
    for result, file in zip(results, files, strict=True):
        result.save(file, score_threshold=score_threshold)
    return files


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
