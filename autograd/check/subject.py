"""What a check needs to know of a function at a point, wherever its gradients come from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from ..engine.graph import number
from ..engine.value import Scalar, Value
from ..transforms.structure import NUMBER, Tree, flatten_results, has_names, leaves
from .replay import Replay
from .report import Entry, GradcheckError
from .tape import OUTSIDE_THE_DOMAIN

MAX_ENTRIES = 1_000_000


def places(tree: Tree, name: str) -> Iterator[str]:
    """A name for each number in a tree, in the order of `flatten`."""
    detail: Any = tree.detail
    if tree.kind in (float, bool):
        yield name
    elif tree.kind in (np.ndarray, np.bool_):
        yield from (f"{name}{list(index) or ''}" for index in np.ndindex(detail))
    for part, inner in parts(tree, name):
        yield from places(part, inner)


def parts(tree: Tree, name: str) -> Iterator[tuple[Tree, str]]:
    """The parts of a container, each with its name."""
    for index, part in enumerate(tree.parts):
        key = tree.detail[index] if has_names(tree) else index
        yield part, f"{name}.{key}" if is_dataclass(tree.kind) else f"{name}[{key!r}]"


def require_finite(names: Sequence[str], point: Sequence[float]) -> None:
    """Refuse a point that no step could move."""
    if not names:
        raise ValueError(
            "gradcheck has nothing to check: give it numbers or a model for f's arguments, or params"
        )
    for name, x in zip(names, point, strict=True):
        if not math.isfinite(x):
            raise ValueError(f"gradcheck needs finite inputs, but {name} is {x}")


def read_results(returned: Any) -> tuple[list[Scalar], Tree]:
    """The numbers that f returned, and their tree."""
    return ([returned], NUMBER) if isinstance(returned, (Value, float)) else flatten_results(returned)


def _numbers(results: list[Scalar]) -> list[float]:
    return list(map(number, results))


class Subject(ABC):
    """A function, a point, and the gradients that are claimed for it."""

    source: str  # what gave the gradients
    names: list[str]  # of the inputs
    point: list[float]
    gradients: np.ndarray  # a row for each result, and a column for each input
    noise: np.ndarray  # a bound on each result's rounding error

    def start(self, results: list[Scalar], tree: Tree) -> None:
        """Take the results of f's first call, unless they cannot be checked."""
        if not results or not any(leaf.kind in (float, np.ndarray) for leaf in leaves(tree)):
            raise TypeError("gradcheck needs a function that returns numbers, and f returned none")
        if len(results) * len(self.point) > MAX_ENTRIES:
            raise ValueError(
                f"{len(results):,} results by {len(self.point):,} inputs is more than the {MAX_ENTRIES:,} "
                "gradients that gradcheck takes. Check a weighted sum of the results, or a sample of params"
            )
        self.values = _numbers(results)
        self.result_names = list(places(tree, "f")) if len(results) > 1 else [""]
        for name, y, result in zip(self.result_names, self.values, results, strict=True):
            if not math.isfinite(y):
                raise GradcheckError(
                    f"gradcheck failed: {name or 'f'} is {y} here, so it has no slope to measure"
                    + self.origin(result)
                )
        self.require_repeatable(times=2)

    def require_repeatable(self, times: int) -> None:
        """Refuse a function whose results change from call to call."""
        for _ in range(times):
            if (again := _numbers(self.call())) != self.values:
                pairs = (pair for pair in zip(self.values, again, strict=False) if pair[0] != pair[1])
                first, second = next(pairs, (self.values, again))
                raise ValueError(
                    f"gradcheck needs a repeatable function, but f gave {first!r} and then {second!r}. "
                    "Draw random numbers outside f or seed them inside it. model.eval() turns dropout off"
                )

    def results_at(
        self, indices: Sequence[int], xs: Sequence[float], read: Callable[[list[Scalar]], Any] = _numbers
    ) -> Any:
        """The results, read while some inputs are moved. They are NaN if that leaves f's domain."""
        self.move(indices, xs)
        try:
            results: list[Scalar] = []
            with suppress(*OUTSIDE_THE_DOMAIN):
                results = self.call()
            return read(results if len(results) == len(self.values) else [math.nan] * len(self.values))
        finally:
            self.move(indices, [self.point[k] for k in indices])

    @abstractmethod
    def call(self) -> list[Scalar]:
        """The results of f for the inputs as they are now."""

    @abstractmethod
    def move(self, indices: Sequence[int], xs: Sequence[float]) -> None:
        """Set some inputs."""

    @abstractmethod
    def doubt(self, entry: Entry, result: int, index: int) -> float:
        """How much of a gradient no step could confirm. Only a suspect gets this allowance."""

    @abstractmethod
    def unused(self, entries: Sequence[Entry]) -> list[str]:
        """The names of whole sets of inputs that play no part in f, so that their pass means nothing."""

    def replay(self) -> tuple[Replay | None, list[int]]:
        """A quicker way than calling f, and the inputs for which it gives f's results."""
        return None, []

    def remarks(self) -> list[str]:
        """What a pass leaves open."""
        return []

    def advice(self) -> list[str]:
        """Where to look for the cause of a failure."""
        return []

    def origin(self, result: Scalar) -> str:
        """Where a result ceased to be finite, as the end of a sentence."""
        return ""

    def explain(self, entry: Entry, result: int, index: int) -> str:
        """The note for an entry that failed."""
        return entry.note
