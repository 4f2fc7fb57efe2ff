"""The other subject of a check: a gradient written by hand, for a function of plain floats and arrays."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..engine.graph import number
from ..engine.value import Scalar
from ..transforms.structure import Tree, assemble, dimensions, flatten, named_parts, size, stacked
from .differences import FIRST
from .report import SLACK, Entry, GradcheckError
from .rounding import ROUNDING, roughness, ulp
from .subject import Subject, places, read_results, require_finite


class Handwritten(Subject):
    """f and its `gradient`. Each call gets new arrays, so either may change them."""

    source = "gradient"

    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...], gradient: Callable[..., Any]) -> None:
        if not callable(gradient):
            raise TypeError(f"gradient must be a function of f's arguments, got {type(gradient).__name__}")
        self.f, (items, self.tree) = f, flatten(args)
        self.point, self.names = list(map(number, items)), list(places(self.tree, "args"))
        require_finite(self.names, self.point)
        self.xs = np.array(self.point)
        results, tree = read_results(f(*self._arguments()))
        self.start(results, tree)
        self.gradients = self._jacobian(gradient(*self._arguments()), tree)
        everything = range(len(self.point))
        scatter = roughness(partial(self.results_at, everything), self.point, everything)
        self.noise = np.maximum(ulp(np.array(self.values)), scatter)

    def _arguments(self) -> Any:
        return _fill(self.tree, self.xs, lambda xs, extent: xs.reshape(extent).copy(), float)

    def _jacobian(self, claimed: Any, results: Tree) -> np.ndarray:
        """The claimed derivatives, which are laid out as those of `grad` or `jacobian`, as a matrix."""
        varied = tuple(part for part in self.tree.parts if size(part))
        inputs = [stacked(part, (list, tuple)) for part in varied]
        wrt = inputs[0] if len(inputs) == 1 else Tree(tuple, None, tuple(inputs))
        matrix = np.zeros((len(self.values), len(self.point)))
        cells = np.arange(matrix.size).reshape(matrix.shape)

        def of_result(rows: np.ndarray, outer: tuple[int, ...]) -> Any:
            return _fill(wrt, rows.T, lambda block, inner: block.T.reshape((*outer, *inner)))

        _copy(claimed, _fill(results, cells, of_result), matrix.reshape(-1), "gradient(...)")
        return matrix

    def call(self) -> list[Scalar]:
        return read_results(self.f(*self._arguments()))[0]

    def move(self, indices: Sequence[int], xs: Sequence[float]) -> None:
        self.xs[indices] = xs

    def doubt(self, entry: Entry, result: int, index: int) -> float:
        row = self.gradients[result]
        own = ROUNDING * float(abs(row[np.isfinite(row)]).max(initial=0.0))  # judged by its largest item
        # An f that does not move shows no rounding, yet -log(p) is flat only because p has rounded to 1.
        step = FIRST * max(abs(entry.at) or 1.0, 1e-290)
        hidden = 0.0 if entry.left or entry.right else min(SLACK, ROUNDING / step)
        return own + hidden

    def unused(self, entries: Sequence[Entry]) -> list[str]:
        return (
            []
            if any(entry.left or entry.right or entry.backward for entry in entries)
            else ["any of its inputs"]
        )


def _fill(
    tree: Tree,
    items: np.ndarray,
    make: Callable[[np.ndarray, tuple[int, ...]], Any],
    scalar: Callable[[Any], Any] | None = None,
) -> Any:
    """Build a tree, making each array from its share of the items and its shape."""
    start = 0

    def block(part: Tree) -> Any:
        nonlocal start
        start += (count := size(part))
        if scalar and part.kind is float:
            return scalar(items[start - 1])
        found = make(items[start - count : start], dimensions(part) or ())
        return found != 0 if scalar and part.kind is np.bool_ else found

    return assemble(tree, block)


def _copy(claimed: Any, cells: Any, matrix: np.ndarray, name: str) -> None:
    """Put the claimed numbers in the matrix. `cells` has the structure that they must have."""

    def refuse(expected: str, got: str) -> GradcheckError:
        return GradcheckError(f"gradcheck failed: {name} should be {expected}, got {got}")

    if isinstance(cells, np.ndarray):
        items, tree = flatten(claimed)
        extent = dimensions(stacked(tree, (list, tuple)))
        if extent != cells.shape and not (len(items) == cells.size == 1 and extent is not None):
            got = type(claimed).__name__ if extent is None else _describe(extent)
            raise refuse(_describe(cells.shape), got)
        matrix[cells.ravel()] = list(map(number, items))
    elif (parts := named_parts(cells)) is not None:
        claimed = named_parts(claimed) or claimed
        if not isinstance(claimed, Mapping) or claimed.keys() != parts.keys():
            got = f"the keys {list(claimed)}" if isinstance(claimed, Mapping) else type(claimed).__name__
            raise refuse(f"a dict with the keys {list(parts)}", got)
        for key, part in parts.items():
            _copy(claimed[key], part, matrix, f"{name}[{key!r}]")
    elif isinstance(cells, (list, tuple)):
        if not isinstance(claimed, (list, tuple, np.ndarray)) or not np.iterable(claimed):
            raise refuse(f"{len(cells)} gradients", type(claimed).__name__)
        if len(given := list(claimed)) != len(cells):
            raise refuse(f"{len(cells)} gradients", str(len(given)))
        for index, (own, part) in enumerate(zip(given, cells, strict=True)):
            _copy(own, part, matrix, f"{name}[{index}]")


def _describe(extent: tuple[int, ...]) -> str:
    return f"an array of shape {extent}" if extent else "a number"
