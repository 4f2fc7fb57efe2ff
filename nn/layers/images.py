"""Layers for images, which have the shape (channels, height, width): `Conv2d`, `MaxPool2d` and `Flatten`."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autograd import dot
from autograd.arrays.elementwise import each
from autograd.engine import ops
from autograd.engine.functions import compute
from autograd.engine.graph import now
from autograd.engine.reductions import vector
from autograd.transforms.structure import pack

from ..arguments import count, pair
from ..module import Module
from ..rows import ShapeError, array_of, shaped, stays_whole
from .init import Init, initial, leaves

Size = int | tuple[int, int]  # one number for both directions, or (down, across)


def _windows(owner: str, image: np.ndarray, kernel: tuple[int, ...], stride: tuple[int, int]) -> np.ndarray:
    """What a kernel covers at each of its positions: shape (channels, down, across, *kernel)."""
    _, height, width = image.shape
    if kernel[0] > height or kernel[1] > width:
        raise ShapeError(
            f"{owner}'s kernel of {kernel[0]} x {kernel[1]} is larger than its image, "
            f"which is {height} x {width} with any padding"
        )
    return sliding_window_view(image, kernel, axis=(1, 2))[:, :: stride[0], :: stride[1]]


def _larger(a: Any, b: Any) -> Any:
    """Unlike `maximum`, this gives a tie's gradient to a, as PyTorch does."""
    return compute(ops.clip, a, b, math.inf)


def _short(size: tuple[int, ...] | str) -> object:
    return repr(size) if isinstance(size, str) else size[0] if size[0] == size[1] else size


def _padding(padding: Size | str) -> tuple[int, int] | str:
    if not isinstance(padding, str):
        return pair("padding", padding, least=0)
    if padding not in ("same", "valid"):
        raise ValueError(f'padding must be a whole number, a pair, "same" or "valid", got {padding!r}')
    return padding if padding == "same" else (0, 0)


class Conv2d(Module):
    """For each output channel, one neuron that looks at every patch of the image in turn.

    `padding` adds zeros around the image: "same" adds as many as keep its size.
    `init` and `bias_init` are those of `MLP`.

    >>> Conv2d(1, 4, 3, seed=0)(np.ones((1, 8, 8))).shape
    (4, 6, 6)
    """

    _kind, _arrays = "layer", ("weight", "bias")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        *,
        init: Init = "he",
        bias_init: Init = "zeros",
        seed: Any = None,
    ) -> None:
        n_in, n_out = count("in_channels", in_channels), count("out_channels", out_channels)
        (height, width), rng = pair("kernel_size", kernel_size), np.random.default_rng(seed)
        self.stride, self.padding = pair("stride", stride), _padding(padding)
        if padding == "same" and self.stride != (1, 1):
            raise ValueError(f'padding="same" needs a stride of 1, got {stride!r}')
        fans = n_in * height * width, n_out * height * width
        self.weight = leaves(initial(init, rng, n_out * fans[0], *fans), n_out, n_in, height, width)
        self.bias = leaves(initial(bias_init, rng, n_out, *fans), n_out)

    def forward(self, x: Any) -> np.ndarray:
        """An image in, and an image of `out_channels` out."""
        n_out, n_in, *kernel_size = self.weight.shape
        image, start = shaped("Conv2d", x, n_in, "height", "width"), now()
        if isinstance(self.padding, str):  # the odd one of an even kernel goes after, as in PyTorch
            margins = [((n - 1) // 2, n // 2) for n in kernel_size]
        else:
            margins = [(n, n) for n in self.padding]
        image = np.pad(image, [(0, 0), *margins], constant_values=np.array(0.0, image.dtype))
        windows = _windows("Conv2d", image, tuple(kernel_size), self.stride)
        _, down, across, *_ = windows.shape
        kernels = self.weight.reshape(n_out, -1)
        patches = windows.transpose(1, 2, 0, 3, 4).reshape(down * across, -1)
        if stays_whole(image, n_out * down * across):
            outputs = kernels @ patches.T + self.bias[:, None]
        else:
            columns = list(map(vector, patches.tolist()))
            neurons = zip(map(vector, kernels.tolist()), self.bias, strict=True)
            outputs = pack([dot(w, patch) + b for w, b in neurons for patch in columns], (-1,))
        return self._tagged(outputs.reshape(n_out, down, across), start)

    def __repr__(self) -> str:
        n_out, n_in, *kernel_size = self.weight.shape
        sizes = f"{_short(tuple(kernel_size))}, stride={_short(self.stride)}, padding={_short(self.padding)}"
        return f"Conv2d({n_in}, {n_out}, {sizes})"


class MaxPool2d(Module):
    """The largest number in each window of each channel. Rows and columns that fill no window are dropped.

    The windows lie `stride` apart: by default side by side.

    >>> MaxPool2d(2)([[[1, 2, 3, 4], [8, 7, 6, 5]]])
    array([[[8., 6.]]])
    """

    _kind = "layer"
    stride: tuple[int, int] | None = None  # None for windows that lie side by side

    def __init__(self, kernel_size: Size, stride: Size | None = None) -> None:
        self.kernel_size = pair("kernel_size", kernel_size)
        if stride is not None and pair("stride", stride) != self.kernel_size:
            self.stride = pair("stride", stride)

    def forward(self, x: Any) -> np.ndarray:
        """An image in, and a smaller one out."""
        image, start = shaped("MaxPool2d", x, "channels", "height", "width"), now()
        places = np.arange(image.size).reshape(image.shape)
        windows = _windows("MaxPool2d", places, self.kernel_size, self.stride or self.kernel_size)
        tiles, pixels = windows.reshape(-1, math.prod(self.kernel_size)), image.ravel()
        if stays_whole(image):
            largest = reduce(partial(each, _larger), [pixels[column] for column in tiles.T])
        else:
            largest = pack([reduce(_larger, tile) for tile in pixels[tiles].tolist()], (-1,))
        return self._tagged(largest.reshape(windows.shape[:3]), start)

    def __repr__(self) -> str:
        stride = f", stride={_short(self.stride)}" if self.stride else ""
        return f"MaxPool2d({_short(self.kernel_size)}{stride})"


class Flatten(Module):
    """A row of any shape as a flat one, last axis fastest."""

    _kind = "layer"

    def forward(self, x: Any) -> np.ndarray:
        """The same Values, along one axis."""
        return array_of("Flatten", x).flatten()

    def __repr__(self) -> str:
        return "Flatten()"
