"""New arrays that can hold Values: `np.zeros_like(x)`, `np.zeros(3, like=x)` and their relatives."""

from functools import partial
from typing import Any

import numpy as np

from ..engine.value import tracer
from .array import wrap
from .functions import RULES, implements
from .masks import is_boolean
from .traced.array import TracedArray
from .traced.nodes import is_short
from .traced.storage import Storage


def _blank(like: np.ndarray, order: Any = "K", shape: Any = None, is_mask: bool = False) -> Any:
    """An array of zeros that lies in memory as another does."""
    if trace := tracer.get():
        trace.check_array(like.shape if shape is None else np.atleast_1d(shape).tolist())
    layout = np.empty_like(like, np.uint8, order, False, shape)
    if trace and (is_mask or not is_short(layout.size)):
        return TracedArray(Storage(0.0, layout.size, is_mask), layout)
    return wrap(np.full_like(layout, 0.0, bool if is_mask else object))


@implements(np.full_like, on_masks=True)
def _full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    like = a.layout if type(a) is TracedArray else np.asarray(a)
    if dtype is not None and np.dtype(dtype) != object:
        return np.full_like(like, fill_value, dtype, order, subok, shape)
    filled = _blank(like, order, shape, dtype is None and is_boolean(a))
    filled[...] = fill_value
    return filled


def _like(fill: float, a: Any, *args: Any, **options: Any) -> Any:
    return _full_like(a, fill, *args, **options)


implements(np.zeros_like, np.empty_like, on_masks=True)(partial(_like, 0.0))
implements(np.ones_like, on_masks=True)(partial(_like, 1.0))


def _filled(fill: Any, shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
    return _full_like(np.empty(0), fill, None if np.dtype(dtype) == float else dtype, order, shape=shape)


def _converted(function: Any, *args: Any, **options: Any) -> Any:
    """What NumPy's function makes, as an array that can hold Values unless it is one of integers."""
    if args and isinstance(args[0], (TracedArray, list, tuple, np.ndarray)):
        options["dtype"] = object
    made = np.asarray(function(*args, **options))
    if made.dtype.kind not in "fO":
        return made
    holder = _blank(made)
    holder[...] = made
    return holder


# NumPy sends these here when they are given `like=`.
RULES[np.zeros] = RULES[np.empty] = partial(_filled, 0.0)
RULES[np.ones] = partial(_filled, 1.0)
RULES[np.full] = lambda shape, fill_value, *args, **options: _filled(fill_value, shape, *args, **options)
for _function in np.eye, np.identity, np.tri, np.arange, np.array, np.asarray:
    RULES[_function] = partial(_converted, _function)
