"""NumPy's functions that only move items about. On a traced array, NumPy's own code moves their positions."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..engine.value import tracer
from .functions import by_numpy, implements
from .masks import is_boolean
from .traced.array import TracedArray, gathered, traced
from .traced.storage import Storage

# These take one array, and give views of it or copies.
_OF_ONE = """array_split broadcast_to compress delete diagonal dsplit expand_dims flip fliplr flipud hsplit
matrix_transpose moveaxis repeat roll rollaxis rot90 split squeeze swapaxes tile transpose unstack vsplit"""
# These take several, or fill in zeros. With each go the arguments that hold items, beside the first.
_OF_SEVERAL = {
    **dict.fromkeys(
        [
            "block",
            "column_stack",
            "concatenate",
            "diagflat",
            "dstack",
            "hstack",
            "stack",
            "tril",
            "triu",
            "vstack",
        ],
        (),
    ),
    "append": ("values",),
    "insert": ("values",),
}
# These take any number of arrays, and the shape of each result depends on their shapes alone.
_OF_EACH = "atleast_1d atleast_2d atleast_3d broadcast_arrays meshgrid"
_OF_SHAPE = "shape ndim size iscomplexobj isrealobj"


def _has_traced(x: Any) -> bool:
    return any(map(_has_traced, x)) if isinstance(x, (list, tuple)) else type(x) is TracedArray


def _of_one(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    if not args or type(args[0]) is not TracedArray:
        return by_numpy(function, *args, **options)
    return args[0].moved(lambda a: function(a, *args[1:], **options))


def _of_each(function: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    if not _has_traced(arrays):
        return by_numpy(function, *arrays, **options)
    shapes = [np.broadcast_to(np.uint8(0), np.shape(x)) for x in arrays]

    def result(k: int, array: Any) -> Any:
        found = function(*shapes[:k], array, *shapes[k + 1 :], **options)
        return found[k] if isinstance(found, (list, tuple)) else found

    results = [
        x.moved(partial(result, k)) if type(x) is TracedArray else result(k, x) for k, x in enumerate(arrays)
    ]
    return results[0] if len(arrays) == 1 and function.__name__.startswith("atleast") else tuple(results)


@cache
def _names(function: Callable[..., Any]) -> list[str]:
    return (
        ["arrays", "axis", "out"]
        if function is np.concatenate
        else list(inspect.signature(function).parameters)
    )


def _of_several(function: Callable[..., Any], holders: tuple[str, ...], *args: Any, **options: Any) -> Any:
    if not (tracer.get() and _has_traced([*args, *options.values()])):
        return by_numpy(function, *args, **options)
    names = _names(function)
    given = dict(zip(names, args, strict=False)) | options
    holders = tuple(name for name in (names[0], *holders) if name in given)
    if given.get("out") is not None or np.dtype(given.pop("dtype", None) or object) not in (object, float):
        return by_numpy(function, *args, **options)
    storages: dict[Storage, int] = {}  # where each starts. Position 0 is that of a zero
    are_masks: list[bool] = []

    def positions(x: Any, is_nest: bool) -> Any:
        if isinstance(x, (list, tuple)) and (is_nest or _has_traced(x)):
            return type(x)(positions(part, function is np.block and isinstance(part, list)) for part in x)
        array, last = traced(x), next(reversed(storages), None)
        are_masks.append(is_boolean(x))
        start = storages.setdefault(array.storage, storages[last] + last.count if last else 1)
        return array.positions() + start

    for name in holders:
        given[name] = positions(given[name], name in ("arrays", "tup"))
    found = function(given.pop(names[0]), **given)
    if found.all():
        return gathered(list(storages), found - 1, all(are_masks))
    return gathered([Storage(0.0, 1, False), *storages], found, all(are_masks))


for _name in filter(partial(hasattr, np), _OF_ONE.split()):
    implements(getattr(np, _name), on_masks=True)(partial(_of_one, getattr(np, _name)))
implements(sliding_window_view, on_masks=True)(partial(_of_one, sliding_window_view))
for _name, _holders in _OF_SEVERAL.items():
    implements(getattr(np, _name), on_masks=True)(partial(_of_several, getattr(np, _name), _holders))
for _name in _OF_EACH.split():
    implements(getattr(np, _name), on_masks=True)(partial(_of_each, getattr(np, _name)))


def _of_shape(function: Callable[..., Any], a: Any, *args: Any, **options: Any) -> Any:
    return by_numpy(function, a.layout if type(a) is TracedArray else a, *args, **options)


for _name in _OF_SHAPE.split():
    implements(getattr(np, _name), on_masks=True)(partial(_of_shape, getattr(np, _name)))


def _for_traced(function: Any) -> Callable[[Callable[..., Any]], None]:
    """Make the decorated function the rule for when the first argument is traced."""

    def register(rule: Callable[..., Any]) -> None:
        @implements(function, on_masks=True)
        def choose(*args: Any, **options: Any) -> Any:
            is_traced = args and type(args[0]) is TracedArray
            return rule(*args, **options) if is_traced else by_numpy(function, *args, **options)

    return register


_for_traced(np.ravel)(lambda a, order="C": a.ravel(order))
_for_traced(np.copy)(lambda a, order="K", subok=False: a.copy(order))


@_for_traced(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    return np.diagflat(v, k) if v.ndim == 1 else v.moved(partial(np.diag, k=k))


@_for_traced(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if mode == "constant" and np.ndim(fill := options.get("constant_values", 0.0)) == 0:
        widths = np.broadcast_to(pad_width, (array.ndim, 2))
        padded = np.full_like(array, fill, shape=np.pad(array.layout, pad_width).shape)
        padded[
            tuple(slice(before, before + n) for (before, _), n in zip(widths, array.shape, strict=True))
        ] = array
        return padded
    if mode in ("edge", "wrap", "reflect", "symmetric") and not options:
        return array.moved(lambda a: np.pad(a, pad_width, mode))
    return by_numpy(np.pad, array, pad_width, mode, **options)


@_for_traced(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    counted = np.zeros(a.shape, bool)
    np.fill_diagonal(counted, True, wrap)
    places = np.nonzero(counted)
    a[places] = np.ravel(val)[np.arange(len(places[0])) % np.size(val)] if np.ndim(val) else val


@_for_traced(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = None, where: Any = True) -> None:
    dst[...] = src if where is True else np.where(where, src, dst)


def _in_memory(function: Any, a: Any, *args: Any, **options: Any) -> Any:
    """For C code that writes into its first argument, and so takes only a real array."""
    return by_numpy(function, np.asanyarray(a), *args, **options)


for _function in np.putmask, np.place:
    _for_traced(_function)(partial(_in_memory, _function))
