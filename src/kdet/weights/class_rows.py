"""Moving what was learnt about a class from one output layer to another."""

from collections.abc import Sequence

import keras


def copy_columns(source: keras.Layer, target: keras.Layer, columns: Sequence[int | None]) -> None:
    """Give each of `target`'s columns that column of `source`; None leaves it as it is.

    Both layers have `.columns`, and the last axis of every weight runs over them.
    """
    into = [place for place, column in enumerate(columns) if column is not None]
    taken = [column for column in columns if column is not None]
    for old, new in zip(source.weights, target.weights, strict=True):
        values = new.numpy().reshape(*new.shape[:-1], target.columns, -1).copy()
        values[..., into, :] = old.numpy().reshape(*old.shape[:-1], source.columns, -1)[
            ..., taken, :
        ]
        new.assign(values.reshape(new.shape))
