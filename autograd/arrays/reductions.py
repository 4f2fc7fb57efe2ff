"""The reductions as users call them, each marked so that a picture shows it as one thing."""

from collections.abc import Iterable
from typing import Any

from ..engine import ops, reductions
from ..engine.functions import compute
from ..engine.graph import now
from ..tags import tag


def mean(xs: Iterable[Any]) -> Any:
    """The average of a sequence."""
    operands, start = reductions.vector(xs), now()
    average = reductions.mean(operands)
    tag([average], f"mean of {len(operands):,}", start, kind="sum")
    return average


def logsumexp(xs: Iterable[Any]) -> Any:
    """log(sum(exp(x))), without overflow."""
    logits, start = reductions.vector(xs), now()
    result = reductions.logsumexp(logits)
    tag([result], "logsumexp", start)
    return result


def log_softmax(xs: Iterable[Any]) -> list[Any]:
    """The logarithms of `softmax(xs)`, exact even where the probabilities round to 0 or 1."""
    logits, start = reductions.vector(xs), now()
    log_ps = reductions.log_softmax(logits)
    tag(log_ps, "log_softmax", start)
    return log_ps


def softmax(xs: Iterable[Any]) -> list[Any]:
    """Probabilities in proportion to exp(x)."""
    logits, start = reductions.vector(xs), now()
    ps = [compute(ops.probability, log_p) for log_p in log_softmax(logits)]
    tag(ps, "softmax", start)
    return ps
