"""NumPy's and SciPy's ufuncs on Values: `np.exp(v)`, `special.gammaln(array)`, `array * v`.

A ufunc's rule for scalars becomes a ufunc of objects, so NumPy still sees to broadcasting and the rest.
"""

import sys
from functools import cache, partial
from typing import Any

import numpy as np

from ..engine.reductions import total
from ..engine.value import Value, operand, tracer
from ..tracing import Condition
from .array import ValueArray, numeric, wrap
from .axes import Lines, extreme, extremes, fold, running
from .boxing import boxed
from .elementwise import as_one_node
from .indexing import has_values, look_up
from .masks import is_boolean, is_undecided, refuse_inverted
from .products import PRODUCTS
from .scalars import LOGIC, NUMPY, REFUSED, SCIPY, TESTS, Rule
from .traced import operations
from .traced.array import TracedArray, as_mask, is_large

_SCALARS = {Value, float, int, bool, *(np.dtype(code).type for code in "?efdg" + np.typecodes["AllInteger"])}
_USUAL = {ValueArray, np.ndarray, Value, float, int, np.float64}
_PANDAS = {"pandas.core", "pandas.core.computation", "pandas.core.ops"}  # where its operators call NumPy's
_IS_A_GAP = np.frompyfunc(lambda x: type(x) is float and x != x, 1, 1)
_OF_A_LIST: dict[Any, Rule] = {np.add: total, **{x: partial(extreme, x) for x in (np.maximum, np.minimum)}}
_OPERATORS = np.add, np.subtract, np.multiply  # NumPy's loops call Value's own, which is quickest


def dispatch(ours: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    """Run a ufunc that has one of our objects among its inputs or outputs."""
    # The two commonest calls skip the general case, which takes longer than several nodes do.
    if method == "__call__" and not options:
        kinds = set(map(type, inputs))
        if kinds <= _SCALARS:
            result = _rule(ufunc)(*map(operand, inputs))
            return as_mask(result) if ufunc.__name__ in TESTS else result
        if sys._getframe(1).f_globals.get("__package__") in _PANDAS:
            return _for_pandas(ufunc, inputs)
        is_usual = kinds <= _USUAL and (type(ours) is Value or ours.dtype.hasobject) and not tracer.get()
        if is_usual and (loop := _shortcut(ufunc)):
            return wrap(loop(*map(np.asarray, inputs)))
    if any(hasattr(x, "iloc") for x in inputs) and not any(
        isinstance(x, Value) or is_undecided(x) for x in inputs
    ):
        if TracedArray in map(type, inputs):
            real = (wrap(x.boxed()) if type(x) is TracedArray else x for x in inputs)
            return getattr(ufunc, method)(*real, **options)
        return NotImplemented  # pandas keeps its labels, and calls again with its array
    outs, where = options.pop("out", ()), options.pop("where", True)
    if where is not True:
        refuse_inverted(where)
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


def _for_pandas(ufunc: Any, inputs: tuple[Any, ...]) -> Any:
    """pandas hands over its bare arrays. Its gaps must stay plain NaNs, for `sum` and `mean` to skip them."""
    results = ufunc(*inputs)
    if not isinstance(results, ValueArray):
        return results
    results = boxed(results)
    for x in inputs:
        if type(x) is np.ndarray:
            results[np.broadcast_to(_IS_A_GAP(x), results.shape).astype(bool)] = np.nan
    return wrap(results)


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
    if _is_python(ufunc) or any(hasattr(type(x), "filled") for x in inputs):
        return True  # for the second, so that a masked array keeps its gaps
    if any(_holds_objects(x) for x in (*inputs, *outs) if x is not None and not is_boolean(x)):
        return False
    if not any(map(is_undecided, inputs)) or any(
        isinstance(out, np.ndarray) and not (out.dtype.hasobject or is_undecided(out)) for out in outs
    ):
        return True
    if method == "reduce":
        return ufunc not in (np.add, np.logical_and, np.logical_or) or dtype not in (None, float, bool)
    if all(map(is_boolean, inputs)):
        return method != "__call__" or not (ufunc.__name__ in TESTS or ufunc.__name__ in LOGIC)
    return method != "__call__" or ufunc.__name__ in REFUSED


def _holds_objects(x: Any) -> bool:
    return (x if isinstance(x, np.ndarray) else np.asarray(x)).dtype.hasobject


def _plain(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, (Value, ValueArray, TracedArray, Condition)) else x


def _check_types(ufunc: Any, outs: tuple[Any, ...], dtype: Any) -> None:
    if any(out is not None and out.dtype != object for out in outs):
        raise TypeError(
            "cannot store a Value in an array of numbers. Write a = a + v, "
            "or make the array by np.zeros(shape, like=x) or with dtype=object"
        )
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
    if method == "accumulate":
        return _accumulate(ufunc, *inputs, **options)
    if method == "at":
        return _at(ufunc, *inputs)
    if method == "outer":
        first, second = (x if isinstance(x, np.ndarray) else boxed(x) for x in inputs)
        method, inputs = "__call__", (first[(..., *[None] * second.ndim)], second)
    if method == "__call__" and (whole := as_one_node(_rule(ufunc), inputs)) is not None:
        return whole
    arguments = [x if k == 1 and method == "reduceat" else boxed(x) for k, x in enumerate(inputs)]
    return getattr(_loop(ufunc), method)(*arguments, **options)


def _accumulate(ufunc: Any, array: Any, axis: int = 0) -> Any:
    lines = Lines(array, axis)
    results = np.empty_like(lines.restored(lines.rows))  # which lies in memory as NumPy's does
    is_one_node = ufunc is np.add and is_large(lines.rows.size, lines.rows)
    results[...] = lines.restored(
        operations.cumulative(lines.rows) if is_one_node else running(_rule(ufunc), lines.rows)
    )
    return results


def _at(ufunc: Any, array: Any, index: Any, *others: Any) -> None:
    """Apply a ufunc in place, once for each time that the index names an item."""
    if ufunc in (np.add, np.subtract) and tracer.get():
        positions = np.arange(array.size).reshape(array.shape)
        positions = look_up(positions, index) if has_values(index) else positions[index]
        amounts = np.broadcast_to(numeric(others[0]), np.shape(positions))
        if has_values(index) or is_large(amounts.size, array, amounts):
            sums = operations.put(array.size, positions, amounts) if amounts.size else np.zeros(array.size)
            array[...] = ufunc(array, sums.reshape(array.shape))
            return
    _loop(ufunc).at(np.asarray(array), index, *map(boxed, others))


def _reduce(
    ufunc: Any, array: Any, where: Any, axis: Any = 0, keepdims: bool = False, initial: Any = None
) -> Any:
    neutral = initial if ufunc.identity is None else ufunc.identity
    if where is not True:
        if neutral is None:
            raise ValueError(f"to reduce by {ufunc.__name__} with where=, give initial= too")
        array = np.where(where, array, neutral)
    is_one_list = type(array) is ValueArray and array.size and (axis is None or (array.ndim, axis) == (1, 0))
    if is_one_list and ufunc in _OF_A_LIST and initial is None and not (keepdims or tracer.get()):
        return _OF_A_LIST[ufunc](array.ravel().tolist())  # in half the time, on a few items
    if ufunc.__name__.startswith("logical"):  # a matter of how many hold
        lines = Lines(array if is_boolean(array) else np.not_equal(array, 0), axis, keepdims, True)
    else:
        lines = Lines(array, axis, keepdims, in_any_order=ufunc is np.add)
    rows = lines.rows
    if initial is not None or not rows.shape[1]:
        if (first := neutral if initial is None else initial) is None:
            raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
        rows = np.concatenate([np.broadcast_to(numeric(first), (len(rows), 1), subok=True), rows], 1)
    return lines.reduced(_folded(ufunc, rows))


def _folded(ufunc: Any, rows: Any) -> Any:
    """A ufunc's reduction of each row of a matrix."""
    if ufunc is np.add:
        return fold(total, rows)
    if ufunc in (np.maximum, np.minimum):
        return extremes(ufunc, rows)
    if ufunc.__name__.startswith("logical"):
        count = fold(total, rows)
        return (
            count == rows.shape[1]
            if ufunc is np.logical_and
            else count > 0
            if ufunc is np.logical_or
            else count % 2 == 1
        )
    return running(_rule(ufunc), rows)[:, -1].copy()
