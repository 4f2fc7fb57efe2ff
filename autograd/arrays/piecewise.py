"""Functions that choose between pieces. NumPy's own would branch on each item; these never do."""

import math
import sys
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.functions import compute, pick
from ..tracing.lookup import take
from .array import numeric
from .elementwise import each
from .functions import by_numpy, implements
from .indexing import has_values
from .masks import is_boolean, refuse_inverted, truth
from .ordering import rank
from .traced.array import holds_reals


@implements(np.where, on_masks=True)
def _where(condition: Any, *sides: Any) -> Any:
    refuse_inverted(condition)
    if len(sides) != 2 or not all(map(holds_reals, sides)):
        return by_numpy(np.where, np.asarray(np.not_equal(condition, False)), *sides)
    if all(map(is_boolean, sides)):
        return np.logical_and(condition, sides[0]) | np.logical_and(np.logical_not(condition), sides[1])
    return each(lambda holds, a, b: pick(truth(holds), a, b), condition, *sides)


@implements(np.select, on_masks=True)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = next(x for x in (a_min, min, -math.inf) if x is not None)
    high = next(x for x in (a_max, max, math.inf) if x is not None)
    return each(lambda *xs: compute(ops.clip, *xs), a, low, high)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(decimals)
    return (
        np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale if decimals else np.rint(a)
    )


@implements(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    top = sys.float_info.max if posinf is None else posinf
    bottom = -sys.float_info.max if neginf is None else neginf
    finite = np.where(x != x, nan, np.where(x == math.inf, top, np.where(x == -math.inf, bottom, x)))
    if not copy and isinstance(x, np.ndarray):
        x[...] = finite
    return finite


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = numeric(a), numeric(b)
    close = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    """At a knot, the slope is that of the piece to its right, if there is one."""
    x, xp, fp = (numeric(a) if has_values(a) else np.asarray(a, float) for a in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError(f"interp takes xp and fp of one length, got shapes {xp.shape} and {fp.shape}")
    if period is not None:
        period, left, right = abs(period), None, None
        order = np.argsort(xp % period)
        x, xp, fp = x % period, (xp % period)[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    left, right, last = fp[0] if left is None else left, fp[-1] if right is None else right, len(xp) - 1
    inside = fp[0] + np.zeros(x.shape)
    if last:
        piece = np.clip(rank(xp, x, "right") - 1, 0, last - 1)
        x0, x1, y0, y1 = (take(table, piece) for table in (xp[:-1], xp[1:], fp[:-1], fp[1:]))
        inside = each(_on_a_line, x, x0, x1, y0, y1)
    return each(
        lambda x, low, high, *ys: pick(x < low, ys[0], pick(x > high, *ys[1:])),
        x,
        xp[0],
        xp[-1],
        left,
        right,
        inside,
    )


def _on_a_line(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    slope = pick(x0 == x1, 0.0, compute(ops.div, y1 - y0, x1 - x0))
    return pick(x == x1, y1, y0) + slope * (x - pick(x == x1, x1, x0))
