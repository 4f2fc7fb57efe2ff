"""The methods that NumPy looks for. On a plain array of objects, a ufunc calls each item's of its name."""

import math
import numbers
from typing import Any

from ..engine import ops
from ..engine.ops import Op
from ..engine.value import Value, binary, unary
from .array import wrap
from .boxing import boxed
from .masks import Flag
from .traced.array import as_mask


def _method(op: Op) -> Any:
    if len(op.partials) == 1:
        return lambda self: unary(op, self)
    return lambda self, other: binary(op, self, other)


_OPERATIONS = {
    "arcsin": ops.asin, "arccos": ops.acos, "arctan": ops.atan, "arctan2": ops.atan2,
    "arcsinh": ops.asinh, "arccosh": ops.acosh, "arctanh": ops.atanh,
    "exp2": ops.exp2, "log2": ops.log2, "log10": ops.log10, "cbrt": ops.cbrt, "hypot": ops.hypot,
    "rint": ops.rint, "fmod": ops.fmod, "fabs": ops.absolute, "conjugate": ops.identity,
}  # fmt: skip

METHODS = {
    **{name: _method(op) for name, op in _OPERATIONS.items()},
    **dict.fromkeys(["radians", "deg2rad"], lambda self: self * (math.pi / 180)),
    **dict.fromkeys(["degrees", "rad2deg"], lambda self: self * (180 / math.pi)),
    "__divmod__": lambda self, other: (self // other, self % other),
    "__rdivmod__": lambda self, other: (other // self, other % self),
    "real": property(lambda self: self),
    "imag": property(lambda self: 0.0),
}


def _as_an_array(name: str) -> Any:
    """A method that NumPy's scalars have, which is that of an array with no axes."""

    def method(self: Any, *args: Any, **options: Any) -> Any:
        array = as_mask(boxed(self)) if isinstance(self, Flag) else wrap(boxed(self))
        return (
            getattr(array, name)(*args, **options)[()]
            if name in _SAME
            else getattr(array, name)(*args, **options)
        )

    return method


_SAME = "astype", "copy", "reshape", "round", "squeeze"
_OF_SCALARS = {
    **{
        name: _as_an_array(name)
        for name in (*_SAME, "all", "any", "flatten", "max", "mean", "min", "ravel", "sum")
    },
    "shape": property(lambda self: ()),
    "ndim": property(lambda self: 0),
    "size": property(lambda self: 1),
    "T": property(lambda self: self),
}
METHODS |= _OF_SCALARS
for _name, _attribute in _OF_SCALARS.items():
    setattr(Flag, _name, _attribute)

for _name, _attribute in METHODS.items():
    _attribute.__doc__ = f"As NumPy's `{_name}`."
    setattr(Value, _name, _attribute)

# `pytest.approx` and `np.isscalar` ask this. Not `Real`, which would promise that `float(v)` works.
numbers.Complex.register(Value)
