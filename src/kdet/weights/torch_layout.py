"""How PyTorch names and lays out the tensors of kdet's layers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import keras
import numpy as np

from kdet.errors import KdetError
from kdet.layers.conv_norm import ConvNorm

StateDict = Mapping[str, np.ndarray]
Assignments = list[tuple[keras.Variable, np.ndarray]]

_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


class Link(NamedTuple):
    """One variable, its key in a state dict, its shape there, and the way to Keras' layout."""

    key: str
    variable: keras.Variable
    shape: tuple[int, ...]
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray


def conv_links(layer: ConvNorm, conv: str, norm: str | None = None) -> Iterator[Link]:
    """The links of a convolution stored under the prefix `conv`, and its BatchNorm under `norm`."""
    height, width, inputs, outputs = layer.conv.kernel.shape
    shape = (outputs, inputs, height, width)
    yield Link(f"{conv}.weight", layer.conv.kernel, shape, lambda w: w.transpose(2, 3, 1, 0))
    if layer.norm is None:
        yield Link(f"{conv}.bias", layer.conv.bias, (outputs,))
        return
    for part, variable in zip(_NORM_PARTS, layer.norm.weights, strict=True):
        yield Link(f"{norm}.{part}", variable, (outputs,))


def dense_links(layer: keras.layers.Dense, name: str, map_size: int = 1) -> Iterator[Link]:
    """The links of a dense layer. PyTorch flattens a map of side `map_size` channels first."""
    inputs, units = layer.kernel.shape

    def convert(weight: np.ndarray) -> np.ndarray:
        return weight.reshape(units, -1, map_size**2).transpose(2, 1, 0).reshape(inputs, units)

    yield Link(f"{name}.weight", layer.kernel, (units, inputs), convert)
    yield Link(f"{name}.bias", layer.bias, (units,))


def convert(
    state: StateDict, links: Iterable[Link], origin: str, *, ignored: tuple[str, ...] = ()
) -> Assignments:
    """The value of every linked variable, or an error if `state` is of another architecture.

    Nothing is assigned. Keys that start with one of `ignored` need no link.
    """
    advice = "It holds another architecture; choose the preset that it was made with."
    assignments, used = [], set()
    for link in links:
        layer = link.variable.path
        if link.key not in state:
            raise KdetError(f"{origin} has no {link.key}, which {layer} needs. {advice}")
        value = state[link.key]
        if value.shape != link.shape:
            raise KdetError(
                f"{origin} has {link.key} of shape {list(value.shape)}, but {layer} needs "
                f"{list(link.shape)}. {advice}"
            )
        assignments.append((link.variable, link.convert(value).astype("float32")))
        used.add(link.key)
    for key in state:
        if not (key in used or key.startswith(ignored) or key.endswith("num_batches_tracked")):
            raise KdetError(f"{origin} has {key}, for which the model has no layer. {advice}")
    return assignments


def assign(assignments: Assignments) -> None:
    for variable, value in assignments:
        variable.assign(value)
