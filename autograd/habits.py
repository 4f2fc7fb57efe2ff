"""Habits from micrograd and PyTorch that do not carry over, each with what to write instead.

They are set on the class, so a program that never uses them never pays for them.
"""

from typing import Any, NoReturn

from .engine.value import Value

NEW_OPERATION = (
    "To add an operation, give custom_op its value and its derivative: "
    "cube = custom_op(lambda x: x**3, lambda x: 3 * x**2), and then cube(v)"
)
ALWAYS_A_GRADIENT = "Every Value gets a gradient. For a constant, use a plain float or v.detach()"


class _Absent:
    """An attribute that a Value lacks, so `hasattr` is False, and whose error gives advice."""

    def __init__(self, name: str, advice: str) -> None:
        self.message = f"a Value has no {name}. {advice}"

    def __get__(self, value: object, _: object = None) -> Any:
        if value is None:
            return self
        raise AttributeError(self.message)


class _Refused(_Absent):
    """One that cannot be set either: that would do nothing, and leave a wrong gradient."""

    def __set__(self, value: object, _: object) -> NoReturn:
        raise AttributeError(self.message)


for _kind, _names, _advice in [
    (_Refused, "_prev _children", f"Its operands are v.inputs. {NEW_OPERATION}"),
    (_Refused, "_backward", f"For one step of the chain rule, call v.backward_step(). {NEW_OPERATION}"),
    (_Refused, "requires_grad", ALWAYS_A_GRADIENT),
    (_Absent, "requires_grad_ retain_grad", ALWAYS_A_GRADIENT),
    (_Absent, "item numpy", "Its number is v.data"),
    (_Absent, "grad_fn", "The name of its operation is v.op, and its operands are v.inputs"),
    (_Absent, "is_leaf", 'A leaf is a Value whose op is ""'),
    (_Absent, "clone", "Write +v for a new node, or v.detach() for a new leaf"),
    (_Absent, "zero_grad", "Write v.grad = 0.0, or call zero_grad() on the model or the optimiser"),
]:
    for _name in _names.split():
        setattr(Value, _name, _kind(_name, _advice))
