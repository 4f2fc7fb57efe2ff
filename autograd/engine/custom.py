"""`custom_op`: an operation that the user defines by a function of floats and its derivative."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from .floats import real
from .functions import elementwise
from .graph import number, operands_of
from .methods import operand
from .numeric import tracer
from .ops import Op
from .tracing import needs_graph, setting
from .value import Scalar, Value, record


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class CustomOp(Op):
    """An operation whose formulas are opaque: compiled code calls back into Python for them."""

    forward: Callable[..., Any]
    derivative: Callable[..., Any] | None

    def __call__(self, *arguments: Any) -> Any:
        return elementwise(self._on_scalars, *arguments)

    def _on_scalars(self, *arguments: Any) -> Scalar:
        operands = [operand(x) for x in arguments]
        xs = [number(x) for x in operands]
        # They take floats, and run again on every call, so nothing in them gets frozen.
        with setting(tracer, None), setting(needs_graph, False):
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

    def slope_nodes(self, node: Value) -> list[Scalar]:
        """The partials at a node as more graph, so that they can be compiled and differentiated."""
        operands, trace = operands_of(node), tracer.get()
        try:
            return [operand(slope) for slope in self.slopes(operands)]
        except Exception:  # it takes only floats, like math.cos: still good for a first derivative
            if self.derivative is None:
                raise
            if trace:
                trace.error = None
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
        raise TypeError(
            f"a second derivative of {self.name} needs a derivative that works on Values. "
            "Write it with operators and autograd's functions: autograd.cos(x), not math.cos(x)"
        )

    __rmul__ = refuse


def custom_op(
    forward: Callable[..., Any], derivative: Callable[..., Any], name: str | None = None
) -> Callable[..., Any]:
    """Make a new operation from a function of floats and its derivative.

    `derivative` takes the same arguments and returns a partial for each (bare for one). Higher
    derivatives work if it is written in operators and autograd's functions.

    >>> cube = custom_op(lambda x: x**3, lambda x: 3 * x**2, name="cube")
    >>> cube(Value(2.0)).data
    8.0
    """
    if not (callable(forward) and callable(derivative)):
        raise TypeError("custom_op takes two functions: the operation and its derivative")
    own_name = getattr(forward, "__name__", "custom").replace("<lambda>", "custom")
    return CustomOp(name or own_name, forward=forward, derivative=derivative)
