"""A scalar autograd engine: record a graph, differentiate it, check it, draw it, compile it."""

from . import habits, stored  # noqa: F401 (they add to Value what is no part of the lesson)
from .arrays.array import array
from .arrays.custom import custom_op
from .arrays.elementwise import (
    acos,
    asin,
    atan,
    atan2,
    clip,
    cos,
    cosh,
    detach,
    erf,
    exp,
    expm1,
    gelu,
    leaky_relu,
    log,
    log1p,
    maximum,
    minimum,
    relu,
    sigmoid,
    silu,
    sin,
    sinh,
    softplus,
    sqrt,
    tan,
    tanh,
    where,
)
from .arrays.reductions import log_softmax, logsumexp, mean, softmax, total
from .check.gradcheck import gradcheck
from .check.report import GradcheckError
from .compiler import jit, vmap
from .engine.graph import first_non_finite
from .engine.reductions import dot
from .engine.value import Value
from .render import draw
from .tracing import TraceError
from .tracing.lookup import take
from .transforms.derivatives import grad, hessian, jacobian, value_and_grad
from .transforms.loops import scan, sum_over, while_loop
from .transforms.products import jvp, vjp
from .transforms.roots import root

__all__ = [
    "GradcheckError", "TraceError", "Value", "acos", "array", "asin", "atan", "atan2", "clip", "cos", "cosh",
    "custom_op", "detach", "dot", "draw", "erf", "exp", "expm1", "first_non_finite", "gelu", "grad",
    "gradcheck", "hessian", "jacobian", "jit", "jvp", "leaky_relu", "log", "log1p", "log_softmax",
    "logsumexp", "maximum", "mean", "minimum", "relu", "root", "scan", "sigmoid", "silu", "sin", "sinh",
    "softmax", "softplus", "sqrt", "sum_over", "take", "tan", "tanh", "total", "value_and_grad",
    "vjp", "vmap", "where", "while_loop",
]  # fmt: skip
