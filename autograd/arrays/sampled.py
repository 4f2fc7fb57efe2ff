"""NumPy's functions of sampled signals and data, whose own code would make an array of floats."""

from collections.abc import Callable
from functools import partial
from math import factorial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..engine.functions import compute
from ..engine.graph import constant, nodes, now, operands_of
from ..engine.value import Value, operand, tracer
from ..tracing import require
from .array import numeric, value_array
from .elementwise import elementwise
from .functions import by_numpy, implements
from .linalg.matrices import as_array
from .special import polynomial, sinc
from .traced.operations import put


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    return elementwise(partial(compute, sinc), x)


@implements(np.i0)
def _i0(x: Any) -> Any:
    """NumPy's own starts from |x|, whose kink would hide the curvature at 0."""
    x = as_array(x)
    series = polynomial([1 / (4**k * factorial(k) ** 2) for k in range(12)], x * x)
    return np.where(abs(x) < 1, series, by_numpy(np.i0, x))


@implements(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = as_array(f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    if len(spacings) < 2 and not any(map(np.ndim, spacings)):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient takes a spacing for each of {len(axes)} axes, got {len(spacings)}")
    found = [
        np.moveaxis(_slopes(np.moveaxis(f, axis, -1), as_array(spacing), edge_order), -1, axis)
        for axis, spacing in zip(axes, spacings, strict=True)
    ]
    return found[0] if len(found) == 1 else tuple(found)


def _slopes(f: Any, spacing: Any, edge_order: int) -> Any:
    """Along the last axis, the slope of the parabola through each sample and its neighbours."""
    length = f.shape[-1]
    if edge_order not in (1, 2) or length <= edge_order:
        raise ValueError(
            f"gradient takes an edge_order of 1 or 2, below the length {length}; got {edge_order}"
        )
    if spacing.shape not in ((), (length,)):
        raise ValueError(f"gradient takes one spacing or {length} coordinates, got shape {spacing.shape}")
    if spacing.ndim:
        steps = spacing[1:] - spacing[:-1]
        chords, before, after = (f[..., 1:] - f[..., :-1]) / steps, steps[:-1], steps[1:]
        inner = (after * chords[..., :-1] + before * chords[..., 1:]) / (before + after)
        first, last = chords[..., :1], chords[..., -1:]
    else:
        inner = (f[..., 2:] - f[..., :-2]) * (0.5 / spacing)
        first, last = (f[..., 1:2] - f[..., :1]) / spacing, (f[..., -1:] - f[..., -2:-1]) / spacing
    if edge_order == 2:  # a chord has the mean of the parabola's slopes at its ends
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return np.concatenate([first, inner, last], axis=-1)


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    bins = as_array(x)
    amounts = np.ones(bins.shape) if weights is None else as_array(weights)
    if bins.ndim != 1 or amounts.shape != bins.shape:
        raise ValueError(f"bincount takes vectors of one length, got shapes {bins.shape} and {amounts.shape}")
    require(np.all((bins >= 0) & (bins == np.trunc(bins))), "bincount takes whole numbers from 0 up")
    length = int(np.maximum(bins.max() + 1 if bins.size else 0, minlength))
    if tracer.get() and bins.dtype == object:
        return put(length, bins, amounts)
    totals = np.zeros(length, like=numeric(amounts))
    np.add.at(totals, bins.astype(int), amounts)
    return totals


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = as_array(x)
    is_single = not hasattr(condlist, "__len__") or (x.ndim and not hasattr(condlist[0], "__len__"))
    conditions = [np.where(each, 1.0, 0.0) for each in ([condlist] if is_single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(np.where(sum(conditions), 0.0, 1.0))
    if len(funclist) != len(conditions):
        raise ValueError(f"piecewise takes a function for each condition, or one more; got {len(funclist)}")
    flat = x.ravel()
    found = np.zeros(x.size, like=numeric(x))
    for condition, piece in zip(conditions, funclist, strict=True):
        chosen, function = np.ravel(condition) != 0, partial(_piece, piece, args, kw)
        if tracer.get() and _acts_on_each(function):
            found = np.where(chosen, function(flat.copy()), found)
        elif (chosen := np.asarray(chosen)).any():  # in a trace, that is a branch on each
            found[chosen] = function(flat[chosen])
    return found.reshape(x.shape)[()]


def _piece(piece: Any, args: tuple[Any, ...], kw: dict[str, Any], x: Any) -> Any:
    return piece(x, *args, **kw) if callable(piece) else piece


def _acts_on_each(function: Callable[[Any], Any]) -> bool:
    """Whether a function of a vector does one thing to each item, and so may be given more than its share.

    It must record the same operations for each of three items as for one alone.
    """

    def recipes(length: int) -> list[list[Any]]:
        start, items = now(), [constant(1.0) for _ in range(length)]
        results = np.broadcast_to(as_array(function(value_array(items, (length,)))), length).tolist()
        return [_recipe(operand(y), x, start) for x, y in zip(items, results, strict=True)]

    try:
        return recipes(3) == recipes(1) * 3
    except (ValueError, IndexError):  # it needs a certain length
        return False


def _recipe(result: Any, item: Value, start: float) -> list[Any]:
    graph = nodes([result], since=start)
    places = {id(node): k for k, node in enumerate(graph)}
    steps = [(x is item, x.op, [places.get(id(y), _name(y)) for y in operands_of(x)]) for x in graph]
    return steps or [_name(result)]


def _name(x: Any) -> str:
    return x.hex() if type(x) is float else ""
