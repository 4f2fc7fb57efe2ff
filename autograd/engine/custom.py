"""`custom_op`: an operation that the user defines by a function of floats and its derivative."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, NoReturn

from .array_op import ArrayFunction, needs_values, unwatched
from .floats import real
from .functions import elementwise
from .graph import number
from .methods import operand
from .numeric import tracer
from .ops import Op
from .value import Scalar, Value, record


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class CustomOp(Op):
    """An operation whose formulas are opaque: compiled code calls back into Python for them."""

    forward: Callable[..., Any]
    derivative: Callable[..., Any] | None

    def __call__(self, *arguments: Any) -> Any:
        return elementwise(self._on_scalars, *arguments)

    def __get__(self, instance: object, _: object = None) -> Callable[..., Any]:
        """Set on the class `Value`, it is a method. On any other it stays a function."""
        return MethodType(self, instance) if isinstance(instance, Value) else self

    def _on_scalars(self, *arguments: Any) -> Scalar:
        operands = [operand(x) for x in arguments]
        if (trace := tracer.get()) and any(isinstance(x, Value) for x in operands):
            return trace.several(self, operands, 1)[0]
        xs = [number(x) for x in operands]
        if (trace := tracer.get()) and not any(isinstance(x, Value) for x in operands):
            trace.folded.append(self.forward)
        with unwatched():
            result = real(self.forward(*xs))
            if not any(isinstance(x, Value) for x in operands):
                return result
            slopes = list(map(real, self.slopes(xs))) if self.derivative else [_Unknown(self.name)] * len(xs)
        return record(self, result, operands, slopes, [], [])

    def slopes(self, operands: Sequence[Any]) -> list[Any]:
        """The user's derivative at the operands, one partial for each."""
        if self.derivative is None:
            _Unknown(self.name).refuse()
        found = self.derivative(*operands)
        slopes = list(found) if isinstance(found, Sequence) or getattr(found, "shape", None) else [found]
        if len(slopes) != len(operands):
            raise ValueError(
                f"the derivative of {self.name} must return {len(operands)} partials, got {len(slopes)}"
            )
        return slopes

    def slope_nodes(self, operands: Sequence[Scalar]) -> list[Scalar]:
        """The partials at the operands as more graph, so that they can be differentiated."""
        try:
            return [operand(slope) for slope in self.slopes(operands)]
        except Exception:  # it takes only floats, like math.cos: still good for a first derivative
            if self.derivative is None:
                raise
        return [_Partial.of(self, index)._on_scalars(*operands) for index in range(len(operands))]


@dataclass(frozen=True)
class _Partial:
    """One partial of a derivative that takes only floats."""

    op: CustomOp
    index: int

    def __call__(self, *xs: float) -> Any:
        return self.op.slopes(xs)[self.index]

    @staticmethod
    def of(op: CustomOp, index: int) -> CustomOp:
        return CustomOp(f"{op.name}'", forward=_Partial(op, index), derivative=None)


class _Unknown(float):
    """The slope of such a partial. Only a second derivative would use it, and that is an error."""

    def __new__(cls, name: str) -> "_Unknown":
        return super().__new__(cls, "nan")

    def __init__(self, name: str) -> None:
        self.name = name.rstrip("'")

    def refuse(self, *_: Any) -> NoReturn:
        raise needs_values(self.name)

    __rmul__ = refuse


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
    return CustomOp(name, forward=forward, derivative=derivative)
