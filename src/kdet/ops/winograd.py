"""3×3 convolutions with a quarter of the multiplications (Lavin and Gray, 2016), for the CPU.

Each 4×4 tile of the result comes from a 6×6 tile of the input. In a suitable basis that takes 36
matrix products over the channels, where the plain sum takes 144. TensorFlow's CPU kernels don't
do this themselves; a GPU's do.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kdet.ops.indexing import Tensor
from kdet.ops.kernels import use_cpu_kernels

_TILE, _SPAN = 4, 6
# Where the polynomials are evaluated, with infinity as the sixth. These round less than integers.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])
# With fewer, changing the basis of the pixels or of the kernel costs more than is saved.
_LEAST_CHANNELS, _LEAST_TILES = 128, 100


def _powers(count: int) -> np.ndarray:
    """`[6, count]`: evaluates a polynomial at the points."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


def _both_axes(matrix: np.ndarray) -> np.ndarray:
    return np.kron(matrix, matrix).astype("float32")


_INPUT = _both_axes(np.linalg.inv(_powers(_SPAN)).T)  # [36, 36]
_KERNEL = _both_axes(_powers(3))  # [36, 9]
_OUTPUT = _both_axes(_powers(_TILE))  # [36, 16]
_FLIPPED_KERNEL = _KERNEL[:, ::-1].copy()


def suits(x: Tensor) -> bool:
    """Whether `convolve` can take this input, and may be the faster way."""
    return use_cpu_kernels() and x.shape[-1] >= _LEAST_CHANNELS and x.dtype == "float32"


def convolve(x: Tensor, kernel: Tensor) -> Tensor:
    """Float32 `[B, H, W, C]` and `[3, 3, C, O]` give `[B, H, W, O]`, with zeros beyond the edge."""
    import tensorflow as tf

    forward, backward = _functions(*kernel.shape[2:])

    @tf.custom_gradient
    def convolution(x: Tensor, kernel: Tensor) -> Any:
        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            to_x, to_kernel = backward(x, kernel, upstream)
            return tf.ensure_shape(to_x, x.shape), tf.ensure_shape(to_kernel, kernel.shape)

        return tf.ensure_shape(forward(x, kernel), [*x.shape[:3], kernel.shape[3]]), gradient

    return convolution(tf.convert_to_tensor(x), tf.convert_to_tensor(kernel))


@functools.cache
def _functions(inputs: int, outputs: int) -> tuple[Any, Any]:
    """The convolution and its gradients, traced once for all layers of this width."""
    import tensorflow as tf

    def by_size(tiled: Callable[..., Any], plain: Callable[..., Any], *shapes: Any) -> Any:
        def choose(*tensors: Tensor) -> Any:
            pays = tf.reduce_prod(_grid(tensors[0])) >= _LEAST_TILES
            return tf.cond(pays, lambda: tiled(*tensors), lambda: plain(*tensors))

        return tf.function(choose, [tf.TensorSpec(shape) for shape in shapes], autograph=False)

    x, y = ((None, None, None, channels) for channels in (inputs, outputs))
    kernel, plain = (
        (3, 3, inputs, outputs),
        functools.partial(tf.nn.conv2d, strides=1, padding="SAME"),
    )
    return by_size(_forward, plain, x, kernel), by_size(_gradients, _plain_gradients, x, kernel, y)


def _forward(x: Tensor, kernel: Tensor) -> Tensor:
    return _untiled(_rebased(_INPUT, _tiles(x, margin=1)) @ _rebased(_KERNEL, kernel), like=x)


def _gradients(x: Tensor, kernel: Tensor, upstream: Tensor) -> tuple[Tensor, Tensor]:
    """The input's is `upstream` convolved with the flipped kernel. Both share its tiles."""
    import tensorflow as tf

    tiles = _rebased(_INPUT, _tiles(upstream, margin=1))
    to_x = tf.matmul(tiles, _rebased(_FLIPPED_KERNEL, kernel), transpose_b=True)
    to_kernel = tf.matmul(_rebased(_OUTPUT, _tiles(x, margin=0)), tiles, transpose_a=True)
    return _untiled(to_x, like=x), tf.reshape(_rebased(_FLIPPED_KERNEL.T, to_kernel), kernel.shape)


def _plain_gradients(x: Tensor, kernel: Tensor, upstream: Tensor) -> tuple[Tensor, Tensor]:
    import tensorflow as tf

    shared = {"out_backprop": upstream, "strides": [1] * 4, "padding": "SAME"}
    return (
        tf.raw_ops.Conv2DBackpropInput(input_sizes=tf.shape(x), filter=kernel, **shared),
        tf.raw_ops.Conv2DBackpropFilter(input=x, filter_sizes=kernel.shape, **shared),
    )


def _grid(x: Tensor) -> Tensor:
    """The number of images, and of tiles down and across each."""
    import tensorflow as tf

    return -(-tf.shape(x)[:3] // [1, _TILE, _TILE])


def _tiles(x: Tensor, margin: int) -> Tensor:
    """`[places in a tile, tiles, C]`, each tile with a margin of its neighbours' cells."""
    import tensorflow as tf

    batch, down, across = tf.unstack(_grid(x))
    height, width = down * _TILE + 2 * margin, across * _TILE + 2 * margin
    below, right = height - margin - tf.shape(x)[1], width - margin - tf.shape(x)[2]
    padded = tf.pad(x, [(0, 0), (margin, below), (margin, right), (0, 0)])
    tops = tf.range(batch)[:, None] * height + tf.range(down) * _TILE
    corners = tf.reshape(tops, (-1, 1)) * width + tf.range(across) * _TILE
    dy, dx = np.indices((_TILE + 2 * margin,) * 2, "int32").reshape(2, -1, 1)
    cells = tf.reshape(corners, (1, -1)) + (width * dy + dx)
    return tf.gather(tf.reshape(padded, (-1, x.shape[3])), cells)


def _untiled(products: Tensor, like: Tensor) -> Tensor:
    """`[36, tiles, C]` as a map with the height and width of `like`."""
    import tensorflow as tf

    batch, down, across = tf.unstack(_grid(like))
    y, x = tf.range(tf.shape(like)[1])[:, None], tf.range(tf.shape(like)[2])
    place, tile = y % _TILE * _TILE + x % _TILE, y // _TILE * across + x // _TILE
    cells = (place * batch + tf.range(batch)[:, None, None]) * (down * across) + tile
    return tf.gather(tf.reshape(_rebased(_OUTPUT.T, products), (-1, products.shape[2])), cells)


def _rebased(matrix: np.ndarray, values: Tensor) -> Tensor:
    """`[M, N]` times `[N, rows, C]`, or times a kernel with its first two axes as N."""
    import tensorflow as tf

    flat = tf.matmul(matrix, tf.reshape(values, (matrix.shape[1], -1)))
    return tf.reshape(flat, (len(matrix), -1, values.shape[-1]))
