from kdet.data.readers.layout import Layout
from kdet.data.tree import Tree


def find(tree: Tree) -> Layout | None:
    return None
