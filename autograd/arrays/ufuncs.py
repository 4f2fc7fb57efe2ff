"""NumPy's and SciPy's ufuncs on Values: `np.exp(v)`, `special.gammaln(array)`, `array * v`.

A ufunc's rule for scalars becomes a ufunc of objects, so NumPy still sees to broadcasting and the rest.
"""

import sys
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from ..engine.functions import boxed
from ..engine.methods import operand
from ..engine.reductions import total
from ..engine.tracing import Condition
from ..engine.value import Value
from .array import ValueArray, wrap
from .axes import along, extreme
from .masks import Mask, as_mask, is_boolean, truth
from .products import PRODUCTS
from .scalars import LOGIC, NUMPY, REFUSED, SCIPY, TESTS, Rule

_SCALARS = Value, float, int, np.floating, np.integer, np.bool_
_OPERATORS = np.add, np.subtract, np.multiply  # NumPy's loops call Value's own, which is quickest
_WIDE: dict[Any, Rule] = {
    np.add: total,
    np.maximum: partial(extreme, np.maximum),
    np.minimum: partial(extreme, np.minimum),
}


def dispatch(_: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    """Run a ufunc that has one of our objects among its inputs or outputs."""
    if method == "__call__" and not options and all(isinstance(x, _SCALARS) for x in inputs):
        result = _rule(ufunc)(*map(operand, inputs))
        return as_mask(result) if ufunc.__name__ in TESTS else result
    if any(hasattr(x, "iloc") for x in inputs) and not any(isinstance(x, (Value, Mask)) for x in inputs):
        return NotImplemented  # pandas keeps its labels, and calls again with its array
    outs, where = options.pop("out", ()), options.pop("where", True)
    if _is_for_numpy(ufunc, method, inputs, outs, options):
        options |= {"out": tuple(map(_plain, outs))} if outs else {}
        options |= {} if where is True else {"where": _plain(where)}
        results = getattr(ufunc, method)(*map(_plain, inputs), **options)
        return tuple(map(wrap, results)) if isinstance(results, tuple) else wrap(results)
    if method == "__call__" and ufunc.__name__ in LOGIC and all(map(is_boolean, inputs)):
        ufunc = getattr(np, LOGIC[ufunc.__name__])
    is_test = ufunc.__name__ in TESTS
    if not is_test:
        _check_types(ufunc, inputs[:1] if method == "at" else outs, options.get("dtype"))
    for name in "dtype", "casting", "order", "subok":
        options.pop(name, None)
    with np.errstate(all="ignore"):
        if method == "reduce":
            results, where = _reduce(ufunc, inputs[0], where, **options), True
        else:
            results = _run(ufunc, method, inputs, options)
    results = list(map(as_mask if is_test else wrap, results if ufunc.nout > 1 else [results]))
    for k, out in enumerate(outs):
        if out is not None:
            out[...] = results[k] if where is True else np.where(where, results[k], out)
            results[k] = out
    return tuple(results) if ufunc.nout > 1 else results[0]


def _is_for_numpy(
    ufunc: Any, method: str, inputs: tuple[Any, ...], outs: tuple[Any, ...], options: dict[str, Any]
) -> bool:
    """Whether NumPy's own loop should run, on plain arrays and decided masks."""
    if ufunc.__name__.endswith("(vectorized)"):  # a Python function, from np.vectorize or np.frompyfunc
        return True
    if any(isinstance(x, Value) or np.asarray(x).dtype == object for x in inputs if not is_boolean(x)):
        return False
    if not any(isinstance(x, (Mask, Condition)) for x in inputs):
        return True
    if method == "at" or any(isinstance(out, np.ndarray) for out in outs) or ufunc.__name__ in REFUSED:
        return not (
            ufunc.__name__ in LOGIC and all(map(is_boolean, inputs)) and np.ndarray not in map(type, outs)
        )
    if method == "reduce":
        return ufunc not in (np.add, np.logical_and, np.logical_or) or options.get("dtype") not in (
            None,
            float,
            bool,
        )
    logical = ufunc.__name__ in TESTS or ufunc.__name__ in LOGIC
    return method != "__call__" or (all(map(is_boolean, inputs)) and not logical)


def _plain(x: Any) -> Any:
    return (
        np.asarray(x) if isinstance(x, (ValueArray, Mask, Condition)) else boxed(x) if type(x) is Value else x
    )


def _check_types(ufunc: Any, outs: tuple[Any, ...], dtype: Any) -> None:
    if any(out is not None and out.dtype != object for out in outs):
        raise TypeError("cannot store a Value in an array of numbers. Write a = a + v, or use dtype=object")
    if dtype is not None and np.dtype(dtype) not in (np.dtype(float), np.dtype(object)):
        raise TypeError(f"{ufunc.__name__} of Values is in float64, got dtype={np.dtype(dtype)}")


@cache
def _rule(ufunc: Any) -> Rule:
    """What the ufunc does to scalars."""
    name = ufunc.__name__
    if name.endswith("(vectorized)"):
        return lambda *xs: ufunc(*map(boxed, xs))
    if name in SCIPY and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        return SCIPY[name]
    if (getattr(np, name, None) is ufunc or name == "clip") and (rule := NUMPY.get(name) or TESTS.get(name)):
        return rule
    reason = REFUSED.get(name, "it has no derivative here. Give it one with custom_op")
    raise TypeError(f"the ufunc {name} does not take Values: {reason}")


def _run(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if ufunc in PRODUCTS:
        return PRODUCTS[ufunc](*inputs, **options)
    direct = ufunc in _OPERATORS and not any(isinstance(x, (Mask, Condition)) for x in inputs)
    arguments = [x if k == 1 and method in ("at", "reduceat") else _items(x) for k, x in enumerate(inputs)]
    loop = ufunc if direct else np.frompyfunc(_rule(ufunc), ufunc.nin, ufunc.nout)
    return getattr(loop, method)(*arguments, **options)


def _items(x: Any) -> np.ndarray:
    if getattr(getattr(x, "dtype", None), "kind", "") == "c":
        raise TypeError("a Value is a real number, and cannot meet complex ones")
    return boxed(x)


def _reduce(
    ufunc: Any, array: Any, where: Any, axis: Any = 0, keepdims: bool = False, initial: Any = None
) -> Any:
    rule, logical = _rule(ufunc), ufunc.__name__.startswith("logical")
    first = [] if initial is None else [initial]
    neutral = first if ufunc.identity is None else [ufunc.identity]
    if where is not True:
        if not neutral:
            raise ValueError(f"to reduce by {ufunc.__name__} with where=, give initial= too")
        array = np.where(where, array, neutral[0])

    def fold(items: list[Any]) -> Any:
        items = first + items or neutral
        if not items:
            raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
        return (
            _WIDE[ufunc](items) if ufunc in _WIDE else reduce(rule, map(truth, items) if logical else items)
        )

    return (
        np.asarray(result) if isinstance(result := along(fold, array, axis, keepdims), ValueArray) else result
    )
