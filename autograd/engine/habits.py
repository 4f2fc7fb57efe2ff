"""Habits from micrograd and PyTorch that do not carry over, each with what to write instead.

They are attributes of the class, so a program that never uses them never pays for them.
"""

from typing import Any, NoReturn

NEW_OPERATION = (
    "To add an operation, give custom_op its value and its derivative: "
    "cube = custom_op(lambda x: x**3, lambda x: 3 * x**2), and then cube(v)"
)
ALWAYS_A_GRADIENT = "Every Value gets a gradient. For a constant, use a plain float or v.detach()"


class _Absent:
    """An attribute that a Value lacks, so `hasattr` is False, and whose error gives advice."""

    def __init__(self, advice: str) -> None:
        self.advice = advice

    def __set_name__(self, _: type, name: str) -> None:
        self.message = f"a Value has no {name}. {self.advice}"

    def __get__(self, value: object, _: object = None) -> Any:
        if value is None:
            return self
        raise AttributeError(self.message)


class _Refused(_Absent):
    """One that cannot be set either: that would do nothing, and leave a wrong gradient."""

    def __set__(self, value: object, _: object) -> NoReturn:
        raise AttributeError(self.message)


class Habits:
    """The names that people reach for on a Value."""

    __slots__ = ()

    _prev = _Refused(f"Its operands are v.inputs. {NEW_OPERATION}")
    _children = _Refused(_prev.advice)
    _backward = _Refused(f"Call backward() on the result, once. {NEW_OPERATION}")
    requires_grad = _Refused(ALWAYS_A_GRADIENT)
    requires_grad_ = _Absent(ALWAYS_A_GRADIENT)
    retain_grad = _Absent(ALWAYS_A_GRADIENT)
    item = _Absent("Its number is v.data")
    numpy = _Absent(item.advice)
    grad_fn = _Absent("The name of its operation is v.op, and its operands are v.inputs")
    is_leaf = _Absent('A leaf is a Value whose op is ""')
    clone = _Absent("Write +v for a new node, or v.detach() for a new leaf")
    zero_grad = _Absent("Write v.grad = 0.0, or call zero_grad() on the model or the optimiser")


def refuse_arguments(requires_grad: object) -> NoReturn:
    """Explain a call of `Value` with more than a number and a label."""
    if requires_grad is not None:
        raise TypeError(f"Value takes no requires_grad. {ALWAYS_A_GRADIENT}")
    raise TypeError(f"Value takes a number and a label, and no operands or operation. {NEW_OPERATION}")
