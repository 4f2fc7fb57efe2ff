"""Finds a model's hidden layers, and computes them for many rows."""

from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from autograd import Value
from autograd.engine.graph import birth_of, nodes, now, number, sides_of
from autograd.engine.ops import probability
from autograd.tracing import setting

from .. import modes
from ..data import table
from ..layers.activations import ACTIVATIONS
from ..layers.dense import Layer
from ..module import Module
from ..rows import array_of, as_row
from .parts import modules_of, title_of


class Stage(NamedTuple):
    """The input, a hidden layer or the output."""

    name: str
    activation: str  # the last thing done to its numbers, if that is a built-in one
    numbers: np.ndarray  # with a first axis over the rows


def stages_of(model: Module, X: Any) -> list[Stage]:
    """The input, each hidden layer and the output, for the rows of X."""
    probe = _StagesAsOutputs(model)
    if hasattr(X, "__len__") and not len(X):
        raise ValueError("X has no rows")
    rows = table("X", X, columns=model._columns)
    first, calls, has_products = probe.eagerly(rows[0])
    ends = np.cumsum([stage.size for stage in first])
    if has_products:  # a trace takes `W @ x` whole, and does not show what it reads
        numbers = np.array([list(map(number, _joined(probe.eagerly(row)[0]))) for row in rows])
    else:
        numbers = probe.predict(rows)
    parts = zip(_titles(first, calls), np.split(numbers, ends[:-1], axis=1), first, strict=True)
    return [Stage(*title, part.reshape(len(rows), *stage.shape)) for title, part, stage in parts]


def _joined(stages: list[np.ndarray]) -> list[Any]:
    return [x for stage in stages for x in stage.flat]


class _Use(NamedTuple):
    """One call of a module, or one product with weights, and what it was given."""

    start: float
    end: float
    reader: Hashable
    given: np.ndarray
    title: str = ""  # the module's


class _StagesAsOutputs(Module):
    """A model that outputs each stage, so that `predict` can compute them."""

    _named = True  # the model keeps its own name in pictures of graphs

    def __init__(self, model: Module) -> None:
        modules = {id(module): module for module in modules_of(model).values()}
        neurons = {id(part) for each in modules.values() if isinstance(each, Layer) for part in each.neurons}
        self.model, self._columns = model, model._columns
        self._watched = [
            (each, bool(each.parameters())) for key, each in modules.items() if key not in neurons
        ]
        self._weights = frozenset(map(id, model.parameters()))

    def forward(self, x: Any) -> list[Any]:
        first, calls, output = self._run(x)
        return _joined([first, *_hidden(first, calls), output])

    def eagerly(self, row: np.ndarray) -> tuple[list[np.ndarray], list[_Use], bool]:
        """One row's stages, the calls that made them, and whether some are read only by a bare product."""
        with setting(modes.current, modes.Batch(0, training=False)):
            first, calls, output = self._run(as_row(row))
        hidden = list(_hidden(first, [*calls, *self._products(output, calls)]))
        has_products = [*map(id, _joined(hidden))] != [*map(id, _joined([*_hidden(first, calls)]))]
        return [first, *hidden, output], calls, has_products

    def _run(self, x: Any) -> tuple[np.ndarray, list[_Use], np.ndarray]:
        calls: list[_Use] = []
        with ExitStack() as stack:
            for module, has_weights in self._watched:
                stack.enter_context(_watching(module, has_weights, calls))
            output = np.atleast_1d(array_of("activations", self.model(x)))
        return array_of("activations", x), calls, output

    def _products(self, output: np.ndarray, calls: list[_Use]) -> Iterator[_Use]:
        """The vectors that the user's own code multiplies by weights with `dot`."""
        whole = {id(module) for module, _ in self._watched if module._kind != "module"}  # built-in layers
        bounds = np.sort([moment for call in calls if call.reader in whole for moment in call[:2]])
        for node in nodes(output.flat, leaves=False):
            if node.op == "dot" and np.searchsorted(bounds, born := birth_of(node)) % 2 == 0:
                left, right = sides_of(node)
                for factors, vector in (left, right), (right, left):
                    reader = tuple(map(id, factors))
                    if self._weights.issuperset(reader) and self._weights.isdisjoint(map(id, vector)):
                        yield _Use(born, born, reader, array_of("dot", vector))


@contextmanager
def _watching(module: Module, has_weights: bool, calls: list[_Use]) -> Iterator[None]:
    """Note what a module is called on. One without weights counts only if it reads an image."""
    forward, own = module.forward, vars(module).get("forward")

    def watched(*args: Any, **kwargs: Any) -> Any:
        args, start = tuple(list(arg) if isinstance(arg, Iterator) else arg for arg in args), now()
        result, given = forward(*args, **kwargs), np.empty(0, object)
        with suppress(IndexError, TypeError, ValueError):  # a user's module may take anything
            given = np.atleast_1d(array_of("activations", args[0]))
        reader = id(module) if has_weights else (start,)
        read = given if has_weights or given.ndim == 3 else np.empty(0, object)
        calls.append(_Use(start, now(), reader, read, title_of(module)))
        return result

    vars(module)["forward"] = watched
    try:
        yield
    finally:
        del vars(module)["forward"]
        vars(module).update({"forward": own} if own else {})


def _hidden(first: np.ndarray, readings: list[_Use]) -> Iterator[np.ndarray]:
    """What each reader was given, unless it is already shown. Its calls at many positions make one stage."""
    by_reader: dict[Hashable, list[np.ndarray]] = {}
    for reading in sorted(readings, key=lambda reading: reading.start):
        by_reader.setdefault((reading.reader, reading.given.shape), []).append(reading.given)
    shown = set(map(id, first.flat))
    for arrays in by_reader.values():
        new = [
            array for array in arrays if any(isinstance(x, Value) and id(x) not in shown for x in array.flat)
        ]
        if new:
            stage = new[0] if len(new) == 1 else np.stack(new)
            shown.update(map(id, stage.flat))
            yield stage


def _titles(stages: list[np.ndarray], calls: list[_Use]) -> list[tuple[str, str]]:
    """Each stage's name and activation. The last call is the model's own, which names nothing."""
    *found, (last, activation) = (_origin(stage, calls[:-1]) for stage in stages[1:])
    named = [(name or f"hidden {k}", own) for k, (name, own) in enumerate(found, 1)]
    return [("input", ""), *named, (f"output: {last}" if last else "output", activation)]


def _origin(stage: np.ndarray, calls: list[_Use]) -> tuple[str, str]:
    """The module that a stage comes from through functions of one number, and the activation that ends it."""
    values = [x for x in stage.flat if isinstance(x, Value)]
    ops = {x.op for x in values}
    activation = ops.pop() if len(ops) == 1 and ops <= ACTIVATIONS.keys() else ""
    behind = values[-1:]
    if ops == {probability.name}:  # only a softmax makes these, and its tag has the logits
        activation, behind = "softmax", [x for x in values[-1].place.given[-1:] if isinstance(x, Value)]
    for node in behind:
        for call in calls:  # an inner call ends first
            if call.start < birth_of(node) < call.end:
                return call.title, activation
        if len(set(map(id, node.inputs))) == 1:
            behind.append(node.inputs[0])
    return "", activation
