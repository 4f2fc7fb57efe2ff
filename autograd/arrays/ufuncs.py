"""NumPy's and SciPy's ufuncs on Values: `np.exp(v)`, `special.gammaln(array)`, `array * v`.

A ufunc's rule for scalars becomes a ufunc of objects, so NumPy still sees to broadcasting and the rest.
"""

import sys
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from ..engine.reductions import total
from ..engine.value import Value, operand
from ..tracing import Condition
from .array import ValueArray, wrap
from .axes import along, extreme
from .boxing import boxed
from .masks import Mask, as_mask, is_boolean, is_undecided, truth
from .products import PRODUCTS
from .scalars import LOGIC, NUMPY, REFUSED, SCIPY, TESTS, Rule

_SCALARS = {Value, float, int, bool, *(np.dtype(code).type for code in "?efdg" + np.typecodes["AllInteger"])}
_USUAL = {ValueArray, np.ndarray, Value, float, int, np.float64}
_OPERATORS = np.add, np.subtract, np.multiply  # NumPy's loops call Value's own, which is quickest
_WIDE: dict[Any, Rule] = {
    np.add: total,
    np.maximum: partial(extreme, np.maximum),
    np.minimum: partial(extreme, np.minimum),
}


def dispatch(ours: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    """Run a ufunc that has one of our objects among its inputs or outputs."""
    # The two commonest calls skip the general case, which takes longer than several nodes do.
    if method == "__call__" and not options:
        kinds = set(map(type, inputs))
        if kinds <= _SCALARS:
            result = _rule(ufunc)(*map(operand, inputs))
            return as_mask(result) if ufunc.__name__ in TESTS else result
        if kinds <= _USUAL and (type(ours) is Value or ours.dtype.hasobject) and (loop := _shortcut(ufunc)):
            return wrap(loop(*map(np.asarray, inputs)))
    if any(hasattr(x, "iloc") for x in inputs) and not any(isinstance(x, (Value, Mask)) for x in inputs):
        return NotImplemented  # pandas keeps its labels, and calls again with its array
    outs, where = options.pop("out", ()), options.pop("where", True)
    if _is_for_numpy(ufunc, method, inputs, outs, options.get("dtype")):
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


@cache
def _shortcut(ufunc: Any) -> Any:
    """The ufunc as a function of plain arrays, if it has one result, of Values."""
    if ufunc.nout > 1 or ufunc.__name__ in TESTS or _is_python(ufunc):
        return None
    return PRODUCTS.get(ufunc) or np.errstate(all="ignore")(ufunc if ufunc in _OPERATORS else _loop(ufunc))


def _is_python(ufunc: Any) -> bool:
    """Whether it comes from `np.vectorize` or `np.frompyfunc`, and so takes Values already."""
    return bool(ufunc.__name__.endswith("(vectorized)"))


def _is_for_numpy(
    ufunc: Any, method: str, inputs: tuple[Any, ...], outs: tuple[Any, ...], dtype: Any
) -> bool:
    """Whether NumPy's own loop should run, on plain arrays and decided masks."""
    if _is_python(ufunc) or (ValueArray in map(type, inputs) and any(hasattr(x, "filled") for x in inputs)):
        return True  # for the second, so that a masked array keeps its gaps
    if any(np.asarray(x).dtype.hasobject for x in inputs if not is_boolean(x)):
        return False
    if not any(map(is_undecided, inputs)) or any(
        isinstance(out, np.ndarray) and not out.dtype.hasobject for out in outs
    ):
        return True
    if method == "reduce":
        return ufunc not in (np.add, np.logical_and, np.logical_or) or dtype not in (None, float, bool)
    if all(map(is_boolean, inputs)):
        return method != "__call__" or not (ufunc.__name__ in TESTS or ufunc.__name__ in LOGIC)
    return method != "__call__" or ufunc.__name__ in REFUSED


def _plain(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, (Value, ValueArray, Mask, Condition)) else x


def _check_types(ufunc: Any, outs: tuple[Any, ...], dtype: Any) -> None:
    if any(out is not None and out.dtype != object for out in outs):
        raise TypeError("cannot store a Value in an array of numbers. Write a = a + v, or use dtype=object")
    if dtype is not None and np.dtype(dtype) not in (np.dtype(float), np.dtype(object)):
        raise TypeError(f"{ufunc.__name__} of Values is in float64, got dtype={np.dtype(dtype)}")


@cache
def _rule(ufunc: Any) -> Rule:
    """What the ufunc does to scalars."""
    name = ufunc.__name__
    if _is_python(ufunc):
        return lambda *xs: ufunc(*map(boxed, xs))
    if name in SCIPY and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        return SCIPY[name]
    is_numpys = getattr(np, name, None) is ufunc or name in ("clip", "real", "imag")  # these are private
    if is_numpys and (rule := NUMPY.get(name) or TESTS.get(name)):
        return rule
    reason = REFUSED.get(name, "it has no derivative here. Give it one with custom_op")
    raise TypeError(f"the ufunc {name} does not take Values: {reason}")


def _loop(ufunc: Any) -> Any:
    return np.frompyfunc(_rule(ufunc), ufunc.nin, ufunc.nout)


def _run(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if ufunc in PRODUCTS:
        return PRODUCTS[ufunc](*inputs, **options)
    arguments = [x if k == 1 and method in ("at", "reduceat") else boxed(x) for k, x in enumerate(inputs)]
    return getattr(_loop(ufunc), method)(*arguments, **options)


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
        if ufunc in _WIDE:
            return _WIDE[ufunc](items)
        return reduce(rule, map(truth, items) if logical else items)

    return along(fold, array, axis, keepdims)
