"""`LayerNorm` and `BatchNorm`: shift and scale numbers to mean 0 and variance 1, and then as learnt."""

from typing import Any

from autograd import Value, dot, mean, sqrt
from autograd.engine.graph import as_value, now
from autograd.tracing import require

from ..arguments import amount, count
from ..modes import HOW_TO_PASS_A_BATCH, batch_mean, this_batch
from ..module import Module
from ..rows import flat


class _Norm(Module):
    _kind = "layer"

    def __init__(self, width: int, eps: float) -> None:
        width, self.eps = count("width", width), amount("eps", eps)
        self.weight, self.bias = [Value(1.0) for _ in range(width)], [Value(0.0) for _ in range(width)]

    def _scale(self, variance: Any) -> Any:
        return 1 / sqrt(as_value(variance + self.eps))  # as a Value, 1 / 0 is inf and no error

    def _rescaled(self, xs: list[Any], start: float) -> list[Any]:
        return self._tagged([w * x + b for w, x, b in zip(self.weight, xs, self.bias, strict=True)], start)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.weight)})"


class LayerNorm(_Norm):
    """Normalises each row by its own mean and variance. Nothing in it is random, so `seed` has no effect.

    >>> [y.data for y in LayerNorm(2, eps=0)([3, 7])]
    [-1.0, 1.0]
    """

    def __init__(self, width: int, eps: float = 1e-5, *, seed: Any = None) -> None:
        super().__init__(width, eps)

    def forward(self, x: Any) -> list[Any]:
        """`width` numbers in, and a list of as many out."""
        xs, start = flat("LayerNorm", x, len(self.weight)), now()
        centre = mean(xs)
        offsets = [x - centre for x in xs]
        scale = self._scale(dot(offsets, offsets) / len(xs))
        return self._rescaled([offset * scale for offset in offsets], start)


class BatchNorm(_Norm):
    """Normalises each input by its mean and variance over the batch, as PyTorch's `BatchNorm1d`.

    Inference uses running averages of those, which each step moves by the fraction `momentum`.
    Nothing in it is random, so `seed` has no effect.
    """

    _buffers = ("running_mean", "running_var", "num_batches_tracked")

    def __init__(self, width: int, eps: float = 1e-5, momentum: float = 0.1, *, seed: Any = None) -> None:
        super().__init__(width, eps)
        self.momentum = amount("momentum", momentum)
        if self.momentum > 1:
            raise ValueError(f"momentum must be from 0 to 1, got {momentum!r}")
        self.running_mean = [Value(0.0) for _ in self.weight]
        self.running_var = [Value(1.0) for _ in self.weight]
        self.num_batches_tracked = Value(0.0)

    def forward(self, x: Any) -> list[Any]:
        """`width` numbers in, and a list of as many out."""
        xs, batch, start = flat("BatchNorm", x, len(self.weight)), this_batch(), now()
        if self.training:
            require(batch.size > 1, f"BatchNorm cannot train on a batch of one row. {HOW_TO_PASS_A_BATCH}")
        means = batch_mean(xs) if self.training else self.running_mean
        offsets = [x - centre for x, centre in zip(xs, means, strict=True)]
        variances = batch_mean([d * d for d in offsets]) if self.training else self.running_var
        if self.training:
            self._track(means, variances)
        scales = map(self._scale, variances)
        return self._rescaled([offset * scale for offset, scale in zip(offsets, scales, strict=True)], start)

    def _track(self, means: list[Any], variances: list[Any]) -> None:
        batch = this_batch()
        correction = batch.size / (batch.size - 1)  # a batch varies less about its own mean than the true one
        seen = [*means, *(variance * correction for variance in variances)]
        for buffer, new in zip([*self.running_mean, *self.running_var], seen, strict=True):
            batch.keep(buffer, (1 - self.momentum) * batch.latest(buffer) + self.momentum * new)
        batch.keep(self.num_batches_tracked, batch.latest(self.num_batches_tracked) + 1)
