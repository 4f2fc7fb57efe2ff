"""`custom_op`: an operation of the user's own, on scalars or on whole arrays."""

from collections.abc import Callable
from types import MethodType
from typing import Any

from ..engine.custom import CustomOp
from ..engine.value import Scalar, Value, operand, tracer
from ..tracing import unwatched
from .array_op import ArrayFunction
from .elementwise import elementwise


class ScalarFunction(CustomOp):
    """An operation on scalars as users call it: on arrays too, and under a trace."""

    __slots__ = ()

    def __call__(self, *arguments: Any) -> Any:
        return elementwise(self.on_scalars, *arguments)

    def __get__(self, instance: object, _: object = None) -> Callable[..., Any]:
        """Set on the class `Value`, it is a method. On any other it stays a function."""
        return MethodType(self, instance) if isinstance(instance, Value) else self

    def on_scalars(self, *arguments: Any) -> Scalar:
        operands = [operand(x) for x in arguments]
        if trace := tracer.get():
            if any(isinstance(x, Value) for x in operands):
                return trace.several(self, operands, 1)[0]  # type: ignore[no-any-return]
            trace.folded.append(self.forward)
        with unwatched():
            return super().on_scalars(*operands)


def custom_op(
    forward: Callable[..., Any],
    derivative: Callable[..., Any] | None = None,
    name: str | None = None,
    *,
    vjp: Callable[..., Any] | None = None,
    shape: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Make a new operation from a function of floats and its derivative.

    `derivative` takes the same arguments and returns a partial for each (bare for one). Higher
    derivatives work if it is written in operators and autograd's functions.

    >>> cube = custom_op(lambda x: x**3, lambda x: 3 * x**2, name="cube")
    >>> cube(Value(2.0)).data
    8.0

    For a function of whole arrays, which returns an array or a tuple of them, give `vjp` instead.
    `vjp(g, result, *arguments)` takes the gradient g of the result, and returns that of each argument
    (bare for one): an array, None for zeros, or a function of nothing that is called only if needed.
    `shape(*shapes)` gives the result's shape, or a list of them. It saves the compiler a call of `forward`.

    >>> reverse = custom_op(lambda x: x[::-1], vjp=lambda g, result, x: g[::-1])
    """
    if not (callable(forward) and callable(derivative or vjp)) or (derivative and (vjp or shape)):
        raise TypeError(
            "custom_op takes two functions: the operation and its derivative or, for arrays, its vjp="
        )
    name = name or getattr(forward, "__name__", "custom").replace("<lambda>", "custom")
    if vjp:
        return ArrayFunction(name, forward, vjp, shape)
    return ScalarFunction(name, forward=forward, derivative=derivative)
