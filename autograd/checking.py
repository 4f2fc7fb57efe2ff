"""`gradcheck`: compares the gradients of `backward` with slopes measured numerically."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .custom import CustomOp
from .differences import SHARP, Estimate, slopes
from .graph import first_non_finite, is_older, nodes, now
from .rounding import noise
from .structure import Shape, flatten, rebuild
from .tracing import recording, setting
from .value import Scalar, Value, number, operands_of, slopes_of

ROWS = 20  # the most that a printed report shows


@dataclass(frozen=True)
class Entry:
    """The check of one input. `left` and `right` are the numerical slopes, which differ at a kink."""

    name: str
    at: float
    backward: float
    left: float
    right: float
    tolerance: float
    ok: bool
    note: str

    @property
    def difference(self) -> float:
        """How far backward's gradient lies outside the numerical slopes."""
        sides = [slope for slope in (self.left, self.right) if not math.isnan(slope)]
        if sides and min(sides) <= self.backward <= max(sides):
            return 0.0
        return min((abs(self.backward - slope) for slope in sides), default=math.nan)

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

    before = [(leaf, leaf.data, leaf.grad) for leaf in names]
    try:
        # Steps may leave f's domain, which is no cause for NumPy to warn.
        with setting(recording, True), np.errstate(all="ignore"):
            return _check(lambda: _one_number(f(*rebuild(shape, iter(variables)))), names)
    finally:
        for leaf, data, grad in before:
            leaf.data, leaf.grad = data, grad


def _names(shape: Shape, name: str) -> Iterator[str]:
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
        except (ArithmeticError, ValueError):  # how plain Python says that the step left f's domain
            return math.nan
        finally:
            leaf.data = at

    entries = []
    for leaf, name in names.items():
        if not math.isfinite(leaf.data):
            raise ValueError(f"gradcheck needs finite inputs, but {name} is {leaf.data}")
        sides = slopes(partial(moved, leaf), leaf.data, y, rounding)
        entry = _judge(name, leaf.data, grads.get(leaf), *sides)
        if not entry.ok:
            entry = _judge(name, leaf.data, grads.get(leaf), *sides, _backward_rounding(leaf, graph, grads))
        entries.append(entry)
    report = Report(tuple(entries))
    if report.failures:
        _require_repeatable(run, y, times=20)  # a rare random choice looks like a wrong gradient
        custom = dict.fromkeys(node.op for node in graph if node.op and isinstance(node._op, CustomOp))
        advice = f"Check the derivative of {', '.join(custom)}, and look" if custom else "Look"
        advice += " for a read of .data, a detach() or a Value computed outside f."
        raise GradcheckError(f"{report}\n{advice}", report)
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


def _backward_rounding(leaf: Value, graph: list[Value], grads: dict[Value, float]) -> float:
    """The rounding error of backward itself, which matters where large shares of a gradient cancel."""
    tangents: dict[Scalar, float] = {leaf: 1.0}
    shares = 0.0
    for node in graph:
        for x, slope in zip(operands_of(node), slopes_of(node), strict=True):
            if x in tangents:
                tangents[node] = tangents.get(node, 0.0) + tangents[x] * slope
                share = abs(tangents[x] * slope * grads[node])
                shares += share if math.isfinite(share) else 0.0
    return 16 * sys.float_info.epsilon * shares


def _judge(
    name: str, at: float, grad: float | None, left: Estimate, right: Estimate, slack: float = 0.0
) -> Entry:
    """Compare one gradient, None if the graph does not reach its input, with the numerical slopes."""
    backward = grad or 0.0
    sides = [side.slope for side in (left, right) if not math.isnan(side.slope)]
    margins = [
        side.error + slack + SHARP * abs(side.slope) for side in (left, right) if math.isfinite(side.slope)
    ]
    entry = Entry(name, at, backward, left.slope, right.slope, max(margins, default=0.0), True, "")
    if not sides:
        return replace(entry, ok=False, note="f is not defined on either side")
    if entry.difference <= entry.tolerance:
        return replace(
            entry, note="edge of the domain" if len(sides) == 1 else "kink" if left != right else ""
        )
    return replace(entry, ok=False, note=_diagnosis(grad, sides))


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
