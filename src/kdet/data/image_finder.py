"""Finding the image that an annotation names, wherever the set has been moved."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from kdet.data.images import is_image_name
from kdet.data.issues import Issue
from kdet.data.split_names import is_split, split_in
from kdet.data.tree import Tree
from kdet.errors import KdetError

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")


class ImageFinder:
    """Looks in `images` if given, or else around the `annotations` folder, then in the tree."""

    def __init__(
        self, tree: Tree, annotations: Path, split: str, images: Path | None, *, widen: bool = True
    ) -> None:
        self._tree = tree
        self._split = split_in(split)
        self._annotations = annotations
        self._may_widen = widen and images is None
        folders = self._under(images) if images else self._around(annotations)
        self._folders = [str(folder) for folder in dict.fromkeys(folders)]
        self._joined: dict[tuple[str, str], str | None] = {}
        self._indexes: dict[str, dict[str, str]] = {}
        self._loose_indexes: dict[str, dict[str, str]] = {}

    def find(self, name: str) -> str | None:
        """The path for a file name, a stem, or a path that may have a dead beginning."""
        name = name.strip().replace("\\", "/")
        found = self._look_up(name)
        if found is None and self._may_widen:
            self._may_widen = False
            self._folders = list(dict.fromkeys([*self._folders, *map(str, self._elsewhere())]))
            return self._look_up(name)
        return found

    def find_for(self, file: Path, name: str) -> str | None:
        """The image of an annotation file. Its own name counts first: `name` may be stale."""
        is_alike = PureWindowsPath(name).stem == file.stem
        names = [name, file.stem] if is_alike else [file.stem, name]
        return next(filter(None, (self.find(name) for name in names if name)), None)

    def none_found(self, origin: Path, example: str) -> KdetError:
        return KdetError(
            f"Can't find the images of {origin}, such as {example!r}. Looked in "
            f"{', '.join(self._folders[:5])}. Name their folder with images= (--images)."
        )

    def _look_up(self, path: str) -> str | None:
        name = path.rpartition("/")[2]
        for folder in self._places(path):
            if name in self._index(folder):
                return f"{folder}{os.sep}{name}"
        keys = [loose(name)] + ([loose(name.rpartition(".")[0])] if is_image_name(name) else [])
        for key in keys:
            for folder in self._places(path):
                if found := self._loose_index(folder).get(key):
                    return f"{folder}{os.sep}{found}"
        return None

    def _places(self, path: str) -> Iterator[str]:
        """The folders that a path may mean: by its longest end first, and by its name last."""
        tail = path[: path.rfind("/") + 1]
        while tail:
            for folder in self._folders:
                if (folder, tail) not in self._joined:
                    joined = str(Path(folder, tail))
                    self._joined[folder, tail] = joined if os.path.isdir(joined) else None  # noqa: PTH112
                if place := self._joined[folder, tail]:
                    yield place
            tail = tail.partition("/")[2]
        yield from self._folders

    def _index(self, folder: str) -> dict[str, str]:
        if folder not in self._indexes:
            self._indexes[folder] = {name: name for name in self._tree.names(Path(folder))}
        return self._indexes[folder]

    def _loose_index(self, folder: str) -> dict[str, str]:
        if folder not in self._loose_indexes:
            names = [name for name in self._index(folder) if is_image_name(name)]
            stems = {loose(name.rpartition(".")[0]): name for name in reversed(names)}
            self._loose_indexes[folder] = stems | {loose(name): name for name in names}
        return self._loose_indexes[folder]

    def _under(self, top: Path) -> list[Path]:
        splits = {f: split_in(*f.relative_to(top).parts) for f in self._tree.below(top)}
        own = [folder for folder, split in splits.items() if split and split == self._split]
        is_open = self._split in (None, "trainval") or not (own or top == self._tree.root)
        return own + [folder for folder, split in splits.items() if is_open or not split]

    def _around(self, annotations: Path) -> list[Path]:
        tree = self._tree
        bases = [annotations, annotations.parent]
        if split_in(annotations.name):
            bases.append(annotations.parent.parent)  # annotations/train beside images/train
        near = [[base, *tree.subfolders(base, *IMAGE_FOLDERS)] for base in bases]
        own = [
            folder
            for holder in (folder for group in near for folder in group)
            for sub in tree.subfolders(holder)
            if self._split and split_in(sub.name) == self._split and self._is_ours(sub)
            for folder in (*tree.subfolders(sub, *IMAGE_FOLDERS), sub)
        ]
        rest = [folder for group in near for folder in (*group[1:], group[0])]
        return [*near[0], *own, *rest]

    def _elsewhere(self) -> list[Path]:
        """Names such as 1.jpg recur, so folders that belong to other annotations are avoided."""
        tree = self._tree
        free = [
            folder
            for folder in self._under(tree.root)
            if any(map(is_image_name, tree.names(folder))) and not tree.files(folder, ".xml")
        ]
        return [folder for folder in free if folder.name == self._annotations.name] or free

    def _is_ours(self, folder: Path) -> bool:
        """Outside the named folder, a name must be just a split's: not "test_of_another_set"."""
        return folder.is_relative_to(self._tree.root) or is_split(folder.name)


def missing_image(file: Path | str, row: str, name: str) -> Issue:
    return Issue("missing image", str(file), row, f"no image {name!r} was found; left out")


def unlabelled_images(tree: Tree, folders: list[Path], found: set[str], kind: str) -> list[Issue]:
    """For formats with a file an image: the images in these folders that no such file names."""
    images = [str(f / name) for f in folders for name in tree.names(f) if is_image_name(name)]
    message = f"no {kind} file for this image; left out"
    return [Issue("missing annotation", i, "", message) for i in images if i not in found]


def is_file(path: Path) -> bool:
    """False, not an error, for a name that no file can have."""
    return os.path.isfile(path)  # noqa: PTH113


def loose(name: str) -> str:
    """One spelling for names that differ in letter case or Unicode form."""
    return unicodedata.normalize("NFC", name).lower()
