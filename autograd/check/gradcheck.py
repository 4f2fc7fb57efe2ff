"""`gradcheck`: compares the gradients of `backward` with slopes measured numerically."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.custom import CustomOp
from ..engine.graph import first_non_finite, is_older, nodes, now, number, operands_of, slopes_of
from ..engine.tracing import needs_graph, setting
from ..engine.value import Scalar, Value
from ..transforms.structure import Tree, flatten, rebuild
from .differences import Estimate, slopes
from .rounding import noise

ROWS = 20  # the most that a printed report shows
SLACK = 1e-7  # the relative error that any gradient may have, however sharp the measurement
ROUGH = 1e-3  # a pass with a wider relative tolerance than this is marked as saying little


@dataclass(frozen=True)
class Entry:
    """The check of one input. `left` and `right` are the numerical slopes, which differ at a kink."""

    name: str
    at: float
    backward: float
    left: float
    right: float
    difference: float  # how far backward's gradient lies outside the numerical slopes
    tolerance: float
    ok: bool
    note: str

    @property
    def error(self) -> float:
        """The difference, relative to the gradient where that is above 1."""
        error = self.difference / max(1.0, abs(self.backward))
        return math.inf if math.isnan(error) else error

    def cells(self) -> list[str]:
        """The entry as a row of the report."""
        numerical = " | ".join(dict.fromkeys(f"{slope + 0.0:.9g}" for slope in (self.left, self.right)))
        verdict = ": ".join(filter(None, ("ok" if self.ok else "WRONG", self.note)))
        numbers = f"{self.at:.6g}", f"{self.backward + 0.0:.9g}", numerical
        return [self.name, *numbers, f"{self.difference:.1e}", f"{self.tolerance:.1e}", verdict]


@dataclass(frozen=True, repr=False)
class Report:
    """What `gradcheck` found. It prints as a table."""

    entries: tuple[Entry, ...]

    @property
    def checked(self) -> int:
        """How many gradients were compared."""
        return len(self.entries)

    @property
    def max_error(self) -> float:
        """The largest difference, relative to the gradient where that is above 1."""
        return max(entry.error for entry in self.entries)

    @property
    def failures(self) -> list[Entry]:
        """The entries whose gradient is wrong."""
        return [entry for entry in self.entries if not entry.ok]

    @property
    def kinks(self) -> list[Entry]:
        """The entries where f has a different slope on each side."""
        return [entry for entry in self.entries if abs(entry.left - entry.right) > 0]

    def __repr__(self) -> str:
        if self.failures:
            title = f"gradcheck failed: {len(self.failures)} of {self.checked} gradients wrong"
        else:
            title = f"gradcheck passed: {self.checked} checked, max error {self.max_error:.1e}"
        shown = list(self.entries)
        if self.checked > ROWS:
            shown = sorted(shown, key=lambda entry: (entry.ok, not entry.note, -entry.error))[:ROWS]
        rows = [["input", "at", "backward", "numerical", "difference", "tolerance", "verdict"]]
        rows += [entry.cells() for entry in shown]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        rest = [f"... and {self.checked - ROWS} more in .entries"] if self.checked > ROWS else []
        return "\n".join([title, *lines, *rest])


class GradcheckError(AssertionError):
    """A gradient is wrong. `report` holds every entry, or None if f itself was not finite."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


def gradcheck(f: Callable[..., Any], *args: Any, params: Iterable[Value] = ()) -> Report:
    """Check the gradient of `f(*args)` for every number in `args` and every leaf in `params`.

    Returns a printable report, or raises `GradcheckError`. No Value's `data` or `grad` changes.

    >>> gradcheck(lambda x, y: x * y.tanh(), 2.0, 0.5).checked
    2
    """
    items, shape = flatten(args)
    variables = [Value(number(x)) for x in items]
    places = (name for k, part in enumerate(shape.parts) for name in _names(part, f"args[{k}]"))
    names = {
        new: getattr(x, "label", "") or place for new, x, place in zip(variables, items, places, strict=True)
    }
    for index, leaf in enumerate([params] if isinstance(params, Value) else params):
        if not isinstance(leaf, Value):
            raise TypeError(f"params must hold Values, as from model.parameters(), got {type(leaf).__name__}")
        if leaf.op:
            raise ValueError(f"params must hold leaves, but params[{index}] is the result of {leaf.op!r}")
        names.setdefault(leaf, leaf.label or f"params[{index}]")
    if not names:
        raise ValueError("gradcheck has nothing to check: give it numbers for f's arguments, or params")
    for leaf, name in names.items():
        if not math.isfinite(leaf.data):
            raise ValueError(f"gradcheck needs finite inputs, but {name} is {leaf.data}")

    before = [(leaf, leaf.data, leaf.grad) for leaf in names]
    try:
        # Steps may leave f's domain, which is no cause for NumPy to warn.
        with setting(needs_graph, True), np.errstate(all="ignore"):
            return _check(lambda: _one_number(f(*rebuild(shape, iter(variables)))), names)
    finally:
        for leaf, data, grad in before:
            leaf.data, leaf.grad = data, grad


def _names(shape: Tree, name: str) -> Iterator[str]:
    """A name for each number in an argument, in the order of `flatten`."""
    detail: Any = shape.detail
    if shape.kind is float:
        yield name
    elif shape.kind is np.ndarray:
        yield from (f"{name}{list(index) or ''}" for index in np.ndindex(detail))
    for index, part in enumerate(shape.parts):
        yield from _names(part, f"{name}[{detail[index] if shape.kind is dict else index!r}]")


def _one_number(returned: Any) -> Scalar:
    results = [returned] if isinstance(returned, Value) else flatten(returned)[0]
    if len(results) != 1:
        raise TypeError(
            f"gradcheck needs a function that returns one number, got {type(returned).__name__} "
            f"holding {len(results)}. Check each result in turn, or a weighted sum of them"
        )
    return results[0]


def _check(run: Callable[[], Scalar], names: dict[Value, str]) -> Report:
    start, result = now(), run()
    y, graph = number(result), nodes([result])
    if not math.isfinite(y):
        culprit = first_non_finite(result) if isinstance(result, Value) else None
        origin = f": the trouble begins at {culprit.op or 'a leaf'}" if culprit is not None else ""
        raise GradcheckError(f"gradcheck failed: f is {y} here, so it has no slope to measure{origin}")
    _require_repeatable(run, y, times=2)
    grads = _gradients(result, graph)
    rounding = noise(result, [node for node in graph if node.op and not is_older(node, start)])

    def moved(leaf: Value, to: float) -> float:
        at, leaf.data = leaf.data, to
        try:
            return number(run())
        except (ArithmeticError, AssertionError, TypeError, ValueError):  # the step left f's domain
            return math.nan
        finally:
            leaf.data = at

    entries = []
    for leaf, name in names.items():
        sides = slopes(partial(moved, leaf), leaf.data, y, rounding)
        entry = _judge(name, leaf.data, grads.get(leaf), sides)
        if not entry.ok:  # this allowance takes a walk of the graph, so only a suspect gets it
            entry = _judge(name, leaf.data, grads.get(leaf), sides, _unmeasurable(leaf, graph, grads))
        entries.append(entry)
    report = Report(tuple(entries))
    if report.failures:
        _require_repeatable(run, y, times=20)  # a rare random choice looks like a wrong gradient
        raise GradcheckError(f"{report}\n{_advice(graph)}", report)
    return report


def _require_repeatable(run: Callable[[], Scalar], y: float, times: int) -> None:
    for _ in range(times):
        if (again := number(run())) != y:
            raise ValueError(
                f"gradcheck needs a repeatable function, but f gave {y!r} and then {again!r}. "
                "Draw random numbers outside f, or seed them inside it"
            )


def _gradients(result: Scalar, graph: list[Value]) -> dict[Value, float]:
    """What `backward` gives each node of the graph, which keeps the gradients that it had."""
    before = [node.grad for node in graph]
    try:
        for node in graph:
            node.grad = 0.0
        if isinstance(result, Value):
            result.backward()
        return {node: node.grad for node in graph}
    finally:
        for node, grad in zip(graph, before, strict=True):
            node.grad = grad


def _unmeasurable(leaf: Value, graph: list[Value], grads: dict[Value, float]) -> float:
    """How much of a leaf's gradient no step could confirm.

    That is backward's own rounding, which matters where large shares cancel, and any share that passes
    through a wave too fine for the floats around it, as in sin(1e22).
    """
    tangents: dict[Scalar, float] = {leaf: 1.0}
    doubt = 0.0
    for node in graph:
        for x, slope in zip(operands_of(node), slopes_of(node), strict=True):
            if x in tangents:
                tangents[node] = tangents.get(node, 0.0) + tangents[x] * slope
                if math.isfinite(share := abs(tangents[x] * slope * grads[node])):
                    grain = max(math.ulp(number(x)), abs(tangents[x]) * math.ulp(leaf.data))
                    aliased = node._op in (ops.sin, ops.cos, ops.tan) and grain > 0.01
                    doubt += share * (2 if aliased else 16 * sys.float_info.epsilon)
    return doubt


def _judge(
    name: str, at: float, grad: float | None, sides: tuple[Estimate, Estimate], doubt: float = 0.0
) -> Entry:
    """Compare one gradient, None if the graph does not reach its input, with the numerical slopes."""
    backward = grad or 0.0
    left, right = (side.slope + side.drift for side in sides)
    entry = partial(Entry, name, at, backward, left, right)
    known = [side for side in sides if not math.isnan(side.slope)]
    if not known:
        return entry(math.nan, 0.0, False, "f is not defined on either side")
    # The gradient may lie anywhere among the slopes, or outside them by the nearest one's error.
    limits = [side.slope + side.drift for side in known]
    span = limits + [side.slope for side in known]
    inside = min(span) <= backward <= max(span)
    difference = 0.0 if inside else min(abs(backward - slope) for slope in span)
    nearest = min(known, key=lambda side: abs(backward - side.slope))
    tolerance = nearest.error + doubt + SLACK * abs(nearest.slope)
    if not difference <= tolerance:
        return entry(difference, tolerance, False, _diagnosis(grad, limits))
    if left != right:
        return entry(difference, tolerance, True, "kink" if len(known) == 2 else "edge of the domain")
    return entry(difference, tolerance, True, "rough" if tolerance > ROUGH * abs(backward) > 0 else "")


def _diagnosis(grad: float | None, sides: list[float]) -> str:
    if grad is None:
        return "f depends on it, but the graph does not"
    if not math.isfinite(grad):
        return "not finite; see first_non_finite"
    if len(set(sides)) > 1:
        return "outside the slopes of a kink"
    if math.isinf(sides[0]):
        return "f jumps or is vertical here"
    if not grad or not sides[0]:
        return "f is flat here" if grad else "no gradient arrives"
    ratio = grad / sides[0]
    return "the sign is flipped" if math.isclose(ratio, -1, rel_tol=1e-6) else f"{ratio:.7g} times the slope"


def _advice(graph: list[Value]) -> str:
    """Where to look for the cause of a failure."""
    inner = [node for node in graph if node.op]
    lines = []
    if custom := dict.fromkeys(node.op for node in inner if isinstance(node._op, CustomOp)):
        lines.append(f"Check the derivative of {', '.join(custom)}.")
    if kinks := dict.fromkeys(node.op for node in inner if _on_a_kink(node)):
        lines.append(
            f"This point is exactly on a kink of {', '.join(kinks)}. Through several kinks at once "
            "the chain rule can miss the slope: check a point nearby."
        )
    return "\n".join([*lines, "Look for a read of .data, a detach() or a Value computed outside f."])


def _on_a_kink(node: Value) -> bool:
    x, *others = map(number, operands_of(node))
    if node._op in (ops.maximum, ops.minimum, ops.clip):
        return x in others
    return node._op in (ops.relu, ops.leaky_relu, ops.absolute) and x == 0
