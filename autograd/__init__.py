"""A scalar autograd engine: record a graph, differentiate it, check it, draw it, compile it."""

from .checking import GradcheckError, gradcheck
from .compiler import jit, vmap
from .custom import custom_op
from .functions import (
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
)  # fmt: skip
from .graph import first_non_finite
from .reductions import dot, log_softmax, logsumexp, mean, softmax, total
from .render import draw
from .tracing import TraceError
from .transforms import grad, hessian, jacobian, value_and_grad
from .value import Value

__all__ = [
    "GradcheckError", "TraceError", "Value", "acos", "asin", "atan", "atan2", "clip", "cos", "cosh",
    "custom_op", "detach", "dot", "draw", "erf", "exp", "expm1", "first_non_finite", "gelu", "grad",
    "gradcheck", "hessian", "jacobian", "jit", "leaky_relu", "log", "log1p", "log_softmax", "logsumexp",
    "maximum", "mean", "minimum", "relu", "sigmoid", "silu", "sin", "sinh", "softmax", "softplus", "sqrt",
    "tan", "tanh", "total", "value_and_grad", "vmap", "where",
]  # fmt: skip
