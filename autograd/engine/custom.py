"""An operation that the user defines by a function of floats and its derivative."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from .floats import real
from .graph import number
from .ops import Op
from .value import Scalar, Value, operand, record


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class CustomOp(Op):
    """An operation whose formulas are opaque: compiled code calls back into Python for them."""

    forward: Callable[..., Any]
    derivative: Callable[..., Any] | None

    def __call__(self, *arguments: Any) -> Any:
        return self.on_scalars(*arguments)

    def on_scalars(self, *arguments: Any) -> Scalar:
        """The result: a node if any argument is a Value, else a float."""
        operands = [operand(x) for x in arguments]
        xs = [number(x) for x in operands]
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
        return [_Partial.of(self, index).on_scalars(*operands) for index in range(len(operands))]


@dataclass(frozen=True)
class _Partial:
    """One partial of a derivative that takes only floats."""

    op: CustomOp
    index: int

    def __call__(self, *xs: float) -> Any:
        return self.op.slopes(xs)[self.index]

    @staticmethod
    def of(op: CustomOp, index: int) -> CustomOp:
        return type(op)(f"{op.name}'", forward=_Partial(op, index), derivative=None)


class _Unknown(float):
    """The slope of such a partial. Only a second derivative would use it, and that is an error."""

    def __new__(cls, name: str) -> "_Unknown":
        return super().__new__(cls, "nan")

    def __init__(self, name: str) -> None:
        self.name = name.rstrip("'")

    def refuse(self, *_: Any) -> NoReturn:
        raise needs_values(self.name)

    __rmul__ = refuse


def needs_values(name: str) -> TypeError:
    """The error for a second derivative through a derivative that takes only floats."""
    return TypeError(
        f"a second derivative of {name} needs a derivative that works on Values. "
        "Write it with operators and autograd's functions: autograd.cos(x), not math.cos(x)"
    )
