"""`LayerNorm` and `BatchNorm`: shift and scale numbers to mean 0 and variance 1, and then as learnt."""

from typing import Any

import numpy as np

from autograd import Value, dot, mean, total
from autograd.arrays.elementwise import each, elementwise
from autograd.engine.graph import as_value, now
from autograd.engine.value import Scalar
from autograd.tracing import require

from ..arguments import amount, count
from ..modes import HOW_TO_PASS_A_BATCH, batch_mean, this_batch
from ..module import Module
from ..rows import array_of, ending_in, shaped
from .init import leaves

LONE_ROW = "BatchNorm cannot train on a batch of one row"


class _Norm(Module):
    _kind, _arrays = "layer", ("weight", "bias", "running_mean", "running_var")

    def __init__(self, width: int, eps: float = 1e-5) -> None:
        width, self.eps = count("width", width), amount("eps", eps)
        self.weight, self.bias = leaves([1.0] * width, width), leaves([0.0] * width, width)

    def _scale(self, variance: Scalar) -> Value:
        return 1 / as_value(variance + self.eps).sqrt()  # as a Value, 1 / 0 is inf and no error

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.weight)})"


class LayerNorm(_Norm):
    """Normalises along a row's last axis, by that line's own mean and variance.

    >>> LayerNorm(2, eps=0)([3, 7]).data
    array([-1.,  1.])
    """

    def forward(self, x: Any) -> np.ndarray:
        """Shape (..., width) in and out."""
        start = now()
        x = ending_in("LayerNorm", x, len(self.weight)).T  # so that the means broadcast
        offsets = x - mean(x, axis=0)
        squares = dot(offsets, offsets) if x.ndim == 1 else total(offsets * offsets, axis=0)
        normalised = offsets * elementwise(self._scale, squares / len(x))
        return self._tagged(self.weight * normalised.T + self.bias, start)


class BatchNorm(_Norm):
    """Normalises each input, or each channel of an image, by its mean and variance over the batch.

    Inference uses running averages of those, which each step moves by the fraction `momentum`. If none of
    its weights is in `fit`'s optimiser it is frozen: it uses those averages, and keeps them as they are.
    """

    _buffers = ("running_mean", "running_var", "num_batches_tracked")

    def __init__(self, width: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__(width, eps)
        self.momentum = amount("momentum", momentum)
        if self.momentum > 1:
            raise ValueError(f"momentum must be from 0 to 1, got {momentum!r}")
        self.running_mean, self.running_var = leaves([0.0] * width, width), leaves([1.0] * width, width)
        self.num_batches_tracked = Value(0.0)

    def forward(self, x: Any) -> np.ndarray:
        """Shape (width,) in and out, or an image of `width` channels."""
        x, batch, start = self._row(x).T, this_batch(), now()  # with the channels last, the means broadcast
        if self.training and id(self) not in batch.frozen:
            samples = batch.size * (x.size // len(self.weight))
            require(samples > 1, f"{LONE_ROW}. {HOW_TO_PASS_A_BATCH}")
            means = self._means(x, start)
            offsets = x - means
            variances = self._means(offsets * offsets, start)
            # A batch varies less about its own mean than about the true one.
            self._track(means, variances * (samples / (samples - 1)))
        else:
            offsets, variances = x - self.running_mean, self.running_var
        return self._tagged((self.weight * (offsets * each(self._scale, variances)) + self.bias).T, start)

    def _row(self, x: Any) -> np.ndarray:
        x, width = array_of("BatchNorm", x), len(self.weight)
        if x.ndim > 1:
            return shaped("BatchNorm", x, width, "height", "width", what="flat row, or an image")
        return ending_in("BatchNorm", x, width)

    def _track(self, means: np.ndarray, variances: np.ndarray) -> None:
        batch = this_batch()
        for buffer, new in zip([*self.running_mean, *self.running_var], [*means, *variances], strict=True):
            batch.keep(buffer, (1 - self.momentum) * batch.latest(buffer) + self.momentum * new)
        batch.keep(self.num_batches_tracked, batch.latest(self.num_batches_tracked) + 1)

    def _means(self, x: np.ndarray, start: float) -> np.ndarray:
        """The mean over the batch, and over an image's pixels, of each position along the last axis."""
        return batch_mean(self._tagged(x if x.ndim == 1 else mean(x, axis=(0, 1)), start))
